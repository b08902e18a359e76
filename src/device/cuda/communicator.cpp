#include "device/cuda/communicator.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "base/text.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr std::size_t scaled_sums_kept = 16;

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

}  // namespace

bool has_library_type(ElementType type) noexcept { return nccl_type(type) != ncclNumTypes; }

NcclCommunicator::~NcclCommunicator() {
    const ContextGuard guard(cuda_, context_);
    if (handle_ != nullptr) nccl_.abort(handle_);
}

Communicator::Id NcclCommunicator::make_id() {
    ncclUniqueId id{};
    check_nccl(nccl().get_unique_id(&id), "cannot start NCCL");
    return std::bit_cast<Id>(id);
}

void NcclCommunicator::connect(const Id& id, int size, int rank, const std::atomic<bool>& is_given_up) {
    const ContextGuard guard(cuda_, context_);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check_nccl<CommunicatorError>(nccl_.init_rank(&handle_, size, std::bit_cast<ncclUniqueId>(id), rank, &config),
                                  "cannot make an NCCL communicator");
    while (!is_given_up && !is_settled()) std::this_thread::sleep_for(std::chrono::microseconds(500));
}

bool NcclCommunicator::is_settled() {
    const ContextGuard guard(cuda_, context_);
    ncclResult_t state = ncclSuccess;
    check_nccl(nccl_.async_error(handle_, &state), "cannot ask NCCL for its state");
    check_nccl<CommunicatorError>(state, "has an error from NCCL");
    return state == ncclSuccess;
}

void NcclCommunicator::launch(std::span<const Launch> launches, Stream* stream) {
    const ContextGuard guard(cuda_, context_);
    prepare_scaled_sums(launches);
    check_nccl(nccl_.group_start(), "cannot launch NCCL");
    ncclResult_t result = ncclSuccess;
    for (const Launch& launch : launches) {
        if (!has_failed(result)) result = enqueue(launch, reinterpret_cast<cudaStream_t>(stream));
    }
    const ncclResult_t ending = nccl_.group_end();  // a group must be ended after an error too
    check_nccl<CommunicatorError>(has_failed(result) ? result : ending, "cannot launch NCCL");
}

void NcclCommunicator::prepare_scaled_sums(std::span<const Launch> launches) {
    if (scaled_sums_.size() > scaled_sums_kept) {
        for (const ScaledSum& sum : std::exchange(scaled_sums_, {})) nccl_.destroy_op(sum.op, handle_);
    }
    for (const Launch& launch : launches) {
        if (launch.factor == 1 || find_scaled_sum(launch) != nullptr) continue;
        ncclRedOp_t op{};
        const auto create = [&](auto scalar) {
            check_nccl<CommunicatorError>(
                nccl_.create_scaled_sum(&op, &scalar, nccl_type(launch.type), ncclScalarHostImmediate, handle_),
                "cannot make NCCL's scaled sum");
        };
        switch (launch.type) {
        case ElementType::float16: create(float16(static_cast<float>(launch.factor))); break;
        case ElementType::bfloat16: create(bfloat16(static_cast<float>(launch.factor))); break;
        case ElementType::float32: create(static_cast<float>(launch.factor)); break;
        case ElementType::float64: create(launch.factor); break;
        default: throw Error(Errc::system, fmt::format("cannot scale {} elements with NCCL", name_of(launch.type)));
        }
        scaled_sums_.push_back({launch.type, launch.factor, op});
    }
}

const NcclCommunicator::ScaledSum* NcclCommunicator::find_scaled_sum(const Launch& launch) const noexcept {
    const auto found = std::ranges::find_if(
        scaled_sums_, [&](const ScaledSum& sum) { return sum.type == launch.type && sum.factor == launch.factor; });
    return found != scaled_sums_.end() ? &*found : nullptr;
}

ncclRedOp_t NcclCommunicator::op_of(const Launch& launch) const noexcept {
    switch (launch.op) {
    case Op::product: return ncclProd;
    case Op::min: return ncclMin;
    case Op::max: return ncclMax;
    case Op::sum: return launch.factor == 1 ? ncclSum : find_scaled_sum(launch)->op;
    case Op::average:  // a sum with a factor
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::adasum: break;
    }
    return ncclMaxRedOp;  // which NCCL refuses
}

ncclResult_t NcclCommunicator::enqueue(const Launch& launch, cudaStream_t stream) const noexcept {
    using enum Launch::Verb;
    const ncclDataType_t type = nccl_type(launch.type);
    if (type == ncclNumTypes) return ncclInvalidArgument;
    const std::byte* const from = launch.from;
    std::byte* const to = launch.to;
    const std::size_t count = launch.count;
    switch (launch.verb) {
    case allreduce: return nccl_.allreduce(from, to, count, type, op_of(launch), handle_, stream);
    case reduce: return nccl_.reduce(from, to, count, type, op_of(launch), launch.peer, handle_, stream);
    case reduce_scatter: return nccl_.reduce_scatter(from, to, count, type, op_of(launch), handle_, stream);
    case broadcast: return nccl_.broadcast(from, to, count, type, launch.peer, handle_, stream);
    case allgather: return nccl_.allgather(from, to, count, type, handle_, stream);
    case send: return nccl_.send(from, count, type, launch.peer, handle_, stream);
    case receive: break;
    }
    return nccl_.receive(to, count, type, launch.peer, handle_, stream);
}

}  // namespace tutti::detail::gpu
