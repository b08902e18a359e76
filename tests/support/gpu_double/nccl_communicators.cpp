// NCCL's functions that start, watch and end communicators.
#include <array>
#include <bit>
#include <cstdlib>

#include "device.hpp"
#include "group.hpp"

namespace tutti::gpu_double {
namespace {

constexpr std::uint64_t unique_id_mark = 0x656c'6275'6f64'7570;

/// Fills a unique id, so that one which is passed on only in part is recognised.
using IdWords = std::array<std::uint64_t, sizeof(ncclUniqueId) / sizeof(std::uint64_t)>;

IdWords words_for(std::uint64_t key) {
    IdWords words{key};
    for (std::size_t index = 1; index < words.size(); ++index) words[index] = key ^ (unique_id_mark * index);
    return words;
}

std::uint64_t key_of(const ncclUniqueId& id) {
    const auto words = std::bit_cast<IdWords>(id);
    if (words != words_for(words.front())) fault("a unique id is not one that ncclGetUniqueId made");
    return words.front();
}

bool is_blocking(const ncclConfig_t* config) {
    const int asked = config != nullptr ? config->blocking : NCCL_CONFIG_UNDEF_INT;
    const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    if (config != nullptr &&
        (config->magic != fresh.magic || config->size != fresh.size || config->version != fresh.version)) {
        fault("a config does not start from NCCL_CONFIG_INITIALIZER");
    }
    if (asked != NCCL_CONFIG_UNDEF_INT && asked != 0 && asked != 1) fault("a config's blocking is neither 0 nor 1");
    const char* given = std::getenv("NCCL_COMM_BLOCKING");
    const std::string_view forced = given != nullptr ? given : "";
    return forced == "0" || forced == "1" ? forced == "1" : asked != 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

ncclResult_t ncclGetVersion(int* version) {
    const Lock lock = enter(__func__);
    *version = state().settings.nccl_version;
    return ncclSuccess;
}

// It touches no state, so a process may fork its ranks afterwards.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    std::random_device entropy;
    *id = std::bit_cast<ncclUniqueId>(words_for(std::uint64_t{entropy()} << 32 | entropy()));
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* result, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
    Lock lock = enter(__func__);
    if (rank < 0 || rank >= size) fault("a rank lies outside its communicator");
    const bool blocking = is_blocking(config);
    *result = nullptr;
    if (cuda_status() != cudaSuccess) return submit(lock, explain(ncclUnhandledCudaError, "CUDA cannot be used"));
    const ncclComm_t handle = *result = start_communicator(key_of(id), rank, size, blocking);
    current_group().pending.push_back(find_communicator(handle));
    const ncclResult_t outcome = submit(lock);
    if (outcome != ncclSuccess && outcome != ncclInProgress) {
        *result = nullptr;
        dismantle(lock, *withdraw(handle));
    }
    return outcome;
}

ncclResult_t ncclCommInitRank(ncclComm_t* result, int size, ncclUniqueId id, int rank) {
    return ncclCommInitRankConfig(result, size, id, rank, nullptr);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
    *error = ncclSuccess;
    if (hollow && starting_communicators == 0) return ncclSuccess;
    const Lock lock = enter(__func__);
    *error = poll_communicator(*find_communicator(communicator));
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
    Lock lock = enter(__func__);
    const CommunicatorPointer communicator = idle_communicator(handle);
    if (std::exchange(communicator->finalized, true)) fault("a communicator is finalized twice");
    if (communicator->error != ncclSuccess || hollow) return submit(lock, communicator->error);
    begin_pending(*communicator, Communicator::Pending::finalize);
    current_group().pending.push_back(communicator);
    return submit(lock);
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
    if (handle == nullptr) return ncclSuccess;
    Lock lock = enter(__func__);
    idle_communicator(handle);
    note_blocking_call("destroy");
    current_group().destroyed.push_back(withdraw(handle));
    return submit(lock);
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
    if (handle == nullptr) return ncclSuccess;
    Lock lock = enter(__func__);
    note_blocking_call("abort");
    ++state().counters.aborts;
    current_group().aborted.push_back(withdraw(handle));
    return submit(lock);
}

ncclResult_t ncclCommRevoke(ncclComm_t handle, int flags) {
    if (handle == nullptr) return ncclSuccess;
    Lock lock = enter(__func__);
    if (state().settings.nccl_version < first_nccl_with_revoke) fault("this version of NCCL has no ncclCommRevoke");
    const CommunicatorPointer communicator = find_communicator(handle);
    if (flags != 0 || communicator->stopped || communicator->finalized) return ncclInvalidArgument;
    note_blocking_call("revoke");
    ++state().counters.revokes;
    stop(*communicator);
    ++communicator->threads_inside;
    stall(lock, Stall::endings);
    await(lock, communicator->last_kernel);
    --communicator->threads_inside;
    return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t handle, void* buffer, size_t bytes, void** registration) {
    const Lock lock = enter(__func__);
    const CommunicatorPointer communicator = idle_communicator(handle);
    if (communicator->error != ncclSuccess) return communicator->error;
    if (!resolve(buffer, bytes).on_device()) fault("NCCL is given host memory");
    communicator->registrations.insert(*registration = new_handle<void*>());
    ++state().counters.registrations;
    ++state().counters.live_registrations;
    return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t handle, void* registration) {
    const Lock lock = enter(__func__);
    if (idle_communicator(handle)->registrations.erase(registration) == 0)
        fault("a registration is ended that has ended already, or belongs to another communicator");
    --state().counters.live_registrations;
    return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInternalError: return "internal error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    case ncclInProgress: return "NCCL operation in progress";
    default: return "unknown result code";
    }
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return last_explanation(); }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
