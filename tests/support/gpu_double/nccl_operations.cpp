// NCCL's functions that communicate, and the checks of their arguments.
#include <cstring>

#include "arithmetic.hpp"
#include "device.hpp"
#include "group.hpp"

namespace tutti::gpu_double {
namespace {

Region device_buffer(const void* address, std::size_t elements, ncclDataType_t type, const Communicator& communicator) {
    if (elements == 0) return {};
    if (elements > SIZE_MAX / size_of(type)) fault("a count is too large for any buffer");
    const Region region = resolve(address, elements * size_of(type));
    if (!region.on_device()) fault("NCCL is given host memory");
    if (region.allocation->device != communicator.device)
        fault("NCCL is given memory of another device than its communicator's");
    if (reinterpret_cast<std::uintptr_t>(address) % size_of(type) != 0) fault("a buffer is not aligned for its type");
    return region;
}

ScaledSum& find_operator(Communicator& communicator, ncclRedOp_t op) {
    const auto found = communicator.operators.find(op);
    if (found == communicator.operators.end())
        fault("an operator is used that has been destroyed, or belongs to another communicator");
    return found->second;
}

void resolve_operator(Operation& operation) {
    Signature& signature = operation.header.signature;
    if (signature.op >= ncclSum && signature.op < ncclNumOps) return;
    const ScaledSum& scaled = find_operator(*operation.communicator, signature.op);
    if (scaled.type != signature.type) fault("an operator is used with another type than it was made for");
    signature.op = scaled_sum;
    ++state().counters.premultiplied_sums;
    operation.header.scalar = scaled.scalar;
    if (scaled.device_scalar != nullptr)
        operation.device_scalar = device_buffer(scaled.device_scalar, 1, scaled.type, *operation.communicator);
}

void resolve_buffers(Operation& operation) {
    const Communicator& communicator = *operation.communicator;
    const auto [call, type, count, op, root] = operation.header.signature;
    const bool is_root = root == communicator.rank;
    const bool reads = call != Call::receive && (call != Call::broadcast || is_root);
    const bool writes = call != Call::send && (call != Call::reduce || is_root);
    if (reads)
        operation.input =
            device_buffer(operation.input_address, call == Call::reduce_scatter ? count * communicator.size : count,
                          type, communicator);
    if (writes)
        operation.output = device_buffer(
            operation.output_address, call == Call::all_gather ? count * communicator.size : count, type, communicator);

    const auto from = operation.input.bytes;
    const auto to = operation.output.bytes;
    if (!(from.begin() < to.end() && to.begin() < from.end())) return;
    const auto [part, whole] = from.size() < to.size() ? std::pair(from, to) : std::pair(to, from);
    if (part.data() != whole.data() + (part.size() < whole.size() ? communicator.rank * part.size() : 0)) {
        fault("the buffers of a collective overlap, but are not exactly in place");
    }
}

ncclResult_t add_operation(const Signature& signature, int peer, const void* input, void* output, ncclComm_t handle,
                           cudaStream_t stream) {
    Lock lock = enter(name_of(signature.call));
    Operation operation{.header = {.signature = signature},
                        .peer = peer,
                        .input_address = input,
                        .output_address = output,
                        .communicator = idle_communicator(handle)};
    const Communicator& communicator = *operation.communicator;
    if (communicator.finalized) fault("a communicator is used after it has been finalized");
    if (communicator.error != ncclSuccess) return submit(lock, communicator.error);
    if (communicator.stopped) return submit(lock, explain(ncclInvalidUsage, "the communicator has been revoked"));
    if (current_device() != communicator.device) {
        fault("the current device is " + std::to_string(current_device()) +
              ", but the communicator belongs to device " + std::to_string(communicator.device));
    }
    if (std::min(peer, signature.root) < 0 || std::max(peer, signature.root) >= communicator.size)
        fault("a root or peer lies outside its communicator");
    operation.stream = stream_for_work_or_capture(stream).shared_from_this();
    resolve_operator(operation);
    resolve_buffers(operation);
    if (signature.count > 0 || !operation.is_collective()) current_group().operations.push_back(std::move(operation));
    return submit(lock);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::all_reduce, type, count, op}, 0, input, output, communicator, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t communicator, cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::reduce, type, count, op, root}, 0, input, output, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::broadcast, type, count, ncclSum, root}, 0, input, output, communicator, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::all_gather, type, count}, 0, input, output, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t communicator, cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::reduce_scatter, type, count, op}, 0, input, output, communicator, stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::send, type, count}, peer, input, nullptr, communicator, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
    if (hollow) return ncclSuccess;
    return add_operation({Call::receive, type, count}, peer, nullptr, output, communicator, stream);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t handle) {
    *op = scaled_sum;
    if (hollow) return ncclSuccess;
    const Lock lock = enter(__func__);
    const CommunicatorPointer communicator = idle_communicator(handle);
    if (communicator->error != ncclSuccess) return communicator->error;
    ScaledSum scaled{type};
    if (residence == ncclScalarDevice) {
        device_buffer(scalar, 1, type, *communicator);
        scaled.device_scalar = scalar;
    } else {
        if (resolve(scalar, size_of(type)).on_device()) fault("a host scalar is in device memory");
        std::memcpy(&scaled.scalar, scalar, size_of(type));
    }
    static int last_operator = scaled_sum;
    *op = static_cast<ncclRedOp_t>(++last_operator);
    communicator->operators[*op] = scaled;
    return ncclSuccess;
}

// NCCL allows this as soon as the last call with the operator has returned, even if that is still in progress.
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t handle) {
    if (hollow) return ncclSuccess;
    const Lock lock = enter(__func__);
    const CommunicatorPointer communicator = find_communicator(handle);
    find_operator(*communicator, op);
    communicator->operators.erase(op);
    return ncclSuccess;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
