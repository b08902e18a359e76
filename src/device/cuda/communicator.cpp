#include "device/cuda/communicator.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/text.hpp"

namespace tutti::detail::gpu {

namespace {

bool has_failed(ncclResult_t result) noexcept { return result != ncclSuccess && result != ncclInProgress; }

template <class Thrown = Error>
void check_nccl(ncclResult_t result, std::string_view phrase) {
    if (!has_failed(result)) return;
    std::string text = fmt::format("{}: {}", phrase, nccl().error_string(result));
    if (const char* detail = nccl().last_error(nullptr); detail != nullptr && *detail != '\0')
        text += fmt::format(" ({})", quote(detail));
    throw Thrown(Errc::system, text);
}

/// `ncclNumTypes` for a type that NCCL lacks.
ncclDataType_t nccl_type(ElementType type) noexcept {
    switch (type) {
    case ElementType::int8: return ncclInt8;
    case ElementType::uint8: return ncclUint8;
    case ElementType::int32: return ncclInt32;
    case ElementType::uint32: return ncclUint32;
    case ElementType::int64: return ncclInt64;
    case ElementType::uint64: return ncclUint64;
    case ElementType::float16: return ncclFloat16;
    case ElementType::bfloat16: return ncclBfloat16;
    case ElementType::float32: return ncclFloat32;
    case ElementType::float64: return ncclFloat64;
    case ElementType::int16:
    case ElementType::uint16:
    case ElementType::boolean:
    case ElementType::float8_e4m3fn:  // NCCL would round these at every step, and has them only on some GPUs
    case ElementType::float8_e5m2:
    case ElementType::complex64:
    case ElementType::complex128:
    case ElementType::opaque: break;
    }
    return ncclNumTypes;
}

ncclRedOp_t nccl_op(Op op) noexcept {
    switch (op) {
    case Op::sum: return ncclSum;
    case Op::product: return ncclProd;
    case Op::min: return ncclMin;
    case Op::max: return ncclMax;
    case Op::average: return ncclAvg;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::adasum: break;
    }
    return ncclMaxRedOp;  // which NCCL refuses
}

bool is_switched_on(const char* variable) noexcept {
    const char* const value = std::getenv(variable);
    return value != nullptr && std::strtol(value, nullptr, 0) != 0;
}

class NcclCommunicator final : public Communicator {
public:
    explicit NcclCommunicator(CUcontext context) : context_(context) {}
    NcclCommunicator(const NcclCommunicator&) = delete;

    /// A healthy one is aborted too. Its operations have ended on all members by then, and `ncclCommDestroy` would wait
    /// for the other ranks of the host to destroy theirs.
    ~NcclCommunicator() override {
        const ContextGuard guard(cuda_, context_);
        if (handle_ != nullptr && !is_aborted_) nccl_.abort(handle_);
    }

    void connect(const ncclUniqueId& id, int size, int rank) {
        const ContextGuard guard(cuda_, context_);
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 1;
        settle(nccl_.init_rank(&handle_, size, id, rank, &config), "cannot make an NCCL communicator");
    }

    void launch(std::span<const Launch> launches, Stream* stream) override {
        const ContextGuard guard(cuda_, context_);
        auto* const native = reinterpret_cast<cudaStream_t>(stream);
        if (launches.size() == 1) return settle(enqueue(launches.front(), native), "cannot launch NCCL");
        check_nccl(nccl_.group_start(), "cannot launch NCCL");
        ncclResult_t result = ncclSuccess;
        for (const Launch& launch : launches) {
            if (!has_failed(result)) result = enqueue(launch, native);
        }
        const ncclResult_t ending = nccl_.group_end();  // a group must be ended after an error too
        settle(has_failed(result) ? result : ending, "cannot launch NCCL");
    }

    void check() override { check_nccl<CommunicatorError>(state(), "has an error from NCCL"); }

    // Before 2.28.7 only an abort ends another thread's call.
    void interrupt() noexcept override {
        const ContextGuard guard(cuda_, context_);
        if (nccl_.revoke != nullptr) return (void)nccl_.revoke(handle_, 0);
        is_aborted_ = true;
        nccl_.abort(handle_);
    }

    void* register_memory(std::byte* memory, std::size_t bytes) override {
        const ContextGuard guard(cuda_, context_);
        void* registration = nullptr;
        check_nccl(nccl_.register_memory(handle_, memory, bytes, &registration), "cannot register a buffer with NCCL");
        return registration;
    }

    void forget_memory(void* registration) noexcept override {
        const ContextGuard guard(cuda_, context_);
        nccl_.deregister_memory(handle_, registration);
    }

private:
    ncclResult_t state() const noexcept {
        ncclResult_t found = ncclSuccess;
        const ncclResult_t asking = nccl_.async_error(handle_, &found);
        return asking != ncclSuccess ? asking : found;
    }

    /// A call is in progress only if the user has set NCCL_COMM_BLOCKING=0.
    void settle(ncclResult_t result, std::string_view phrase) const {
        for (; result == ncclInProgress && !is_aborted_; result = state()) std::this_thread::yield();
        check_nccl<CommunicatorError>(result, phrase);
    }

    ncclResult_t enqueue(const Launch& launch, cudaStream_t stream) const noexcept {
        using enum Launch::Verb;
        const ncclDataType_t type = nccl_type(launch.type);
        const ncclRedOp_t op = nccl_op(launch.op);
        const std::byte* const from = launch.from;
        std::byte* const to = launch.to;
        const std::size_t count = launch.count;
        switch (launch.verb) {
        case allreduce: return nccl_.allreduce(from, to, count, type, op, handle_, stream);
        case reduce: return nccl_.reduce(from, to, count, type, op, launch.peer, handle_, stream);
        case reduce_scatter: return nccl_.reduce_scatter(from, to, count, type, op, handle_, stream);
        case broadcast: return nccl_.broadcast(from, to, count, type, launch.peer, handle_, stream);
        case allgather: return nccl_.allgather(from, to, count, type, handle_, stream);
        case send: return nccl_.send(from, count, type, launch.peer, handle_, stream);
        case receive: return nccl_.receive(to, count, type, launch.peer, handle_, stream);
        case copy:
        case scale: break;
        }
        return ncclInvalidArgument;
    }

    const Cuda& cuda_ = cuda();
    const Nccl& nccl_ = nccl();
    CUcontext context_;
    ncclComm_t handle_ = nullptr;
    std::atomic<bool> is_aborted_ = false;
};

}  // namespace

bool NcclLibrary::has_type(ElementType type) const noexcept { return nccl_type(type) != ncclNumTypes; }

bool NcclLibrary::allows_concurrent_launches() const noexcept {
    static const bool orders_launches = is_switched_on("NCCL_LAUNCH_ORDER_IMPLICIT");  // NCCL reads it once too
    return !orders_launches;
}

std::string NcclLibrary::device_identity() {
    if (is_switched_on("NCCL_MULTI_RANK_GPU_ENABLE")) return {};
    const ContextGuard guard(cuda(), context_);
    std::array<char, 32> bus{};
    check(cuda().bus_id(bus.data(), static_cast<int>(bus.size()), device_), "identify its GPU");
    const char* const host = std::getenv("NCCL_HOSTID");
    return fmt::format("{} {}", bus.data(), host != nullptr ? host : "");
}

std::string NcclLibrary::make_id() {
    const ContextGuard guard(cuda(), context_);
    ncclUniqueId id{};
    check_nccl(nccl().get_unique_id(&id), "cannot start NCCL");
    return {id.internal, sizeof id.internal};
}

std::unique_ptr<Communicator> NcclLibrary::connect(const std::string& id, int size, int rank) {
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof unique.internal);
    auto communicator = std::make_unique<NcclCommunicator>(context_);
    communicator->connect(unique, size, rank);
    return communicator;
}

}  // namespace tutti::detail::gpu
