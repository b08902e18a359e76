// CUDA and NCCL, each loaded at first use and for good, so that one build runs with or without them.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/symbol.hpp"

namespace tutti::detail::gpu {

struct Cuda {
    void* driver;
    void* runtime;

    decltype(&cuCtxGetCurrent) get_context = Symbol{driver, "cuCtxGetCurrent"};
    decltype(&cuCtxSetCurrent) set_context = Symbol{driver, "cuCtxSetCurrent"};
    decltype(&cuPointerGetAttributes) pointer_attributes = Symbol{driver, "cuPointerGetAttributes"};
    decltype(&cuModuleLoadData) load_module = Symbol{driver, "cuModuleLoadData"};
    decltype(&cuModuleGetFunction) find_kernel = Symbol{driver, "cuModuleGetFunction"};
    decltype(&cuLaunchKernel) launch_kernel = Symbol{driver, "cuLaunchKernel"};
    CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                             std::size_t*) = Symbol{
        driver, "cuStreamGetCaptureInfo_v2"};  // the one version that CUDA 12 and 13 have in common

    decltype(&cudaRuntimeGetVersion) runtime_version = Symbol{runtime, "cudaRuntimeGetVersion"};
    decltype(&cudaDriverGetVersion) driver_version = Symbol{runtime, "cudaDriverGetVersion"};
    decltype(&cudaGetErrorString) error_string = Symbol{runtime, "cudaGetErrorString"};
    decltype(&cudaGetLastError) take_last_error = Symbol{runtime, "cudaGetLastError"};
    decltype(&cudaPeekAtLastError) last_error = Symbol{runtime, "cudaPeekAtLastError"};
    decltype(&cudaGetDeviceCount) device_count = Symbol{runtime, "cudaGetDeviceCount"};
    decltype(&cudaGetDevice) get_device = Symbol{runtime, "cudaGetDevice"};
    decltype(&cudaSetDevice) set_device = Symbol{runtime, "cudaSetDevice"};
    decltype(&cudaDeviceGetPCIBusId) bus_id = Symbol{runtime, "cudaDeviceGetPCIBusId"};
    decltype(&cudaDeviceGetStreamPriorityRange) priority_range = Symbol{runtime, "cudaDeviceGetStreamPriorityRange"};
    decltype(&cudaStreamCreateWithPriority) stream_create = Symbol{runtime, "cudaStreamCreateWithPriority"};
    decltype(&cudaStreamDestroy) stream_destroy = Symbol{runtime, "cudaStreamDestroy"};
    decltype(&cudaStreamSynchronize) stream_synchronize = Symbol{runtime, "cudaStreamSynchronize"};
    decltype(&cudaStreamWaitEvent) stream_wait_event = Symbol{runtime, "cudaStreamWaitEvent"};
    decltype(&cudaThreadExchangeStreamCaptureMode) exchange_capture_mode =
        Symbol{runtime, "cudaThreadExchangeStreamCaptureMode"};
    decltype(&cudaStreamIsCapturing) stream_is_capturing = Symbol{runtime, "cudaStreamIsCapturing"};
    decltype(&cudaEventCreateWithFlags) event_create = Symbol{runtime, "cudaEventCreateWithFlags"};
    decltype(&cudaEventDestroy) event_destroy = Symbol{runtime, "cudaEventDestroy"};
    decltype(&cudaEventRecord) event_record = Symbol{runtime, "cudaEventRecord"};
    decltype(&cudaEventQuery) event_query = Symbol{runtime, "cudaEventQuery"};
    cudaError_t (*malloc)(void**, std::size_t) = Symbol{runtime, "cudaMalloc"};  // overloaded names
    decltype(&cudaFree) free = Symbol{runtime, "cudaFree"};
    cudaError_t (*host_alloc)(void**, std::size_t, unsigned) = Symbol{runtime, "cudaHostAlloc"};
    decltype(&cudaFreeHost) free_host = Symbol{runtime, "cudaFreeHost"};
    decltype(&cudaMemcpyAsync) memcpy_async = Symbol{runtime, "cudaMemcpyAsync"};
    decltype(&cudaMemsetAsync) memset_async = Symbol{runtime, "cudaMemsetAsync"};
    decltype(&cudaGraphInstantiateWithFlags) graph_instantiate = Symbol{runtime, "cudaGraphInstantiateWithFlags"};
    decltype(&cudaGraphLaunch) graph_launch = Symbol{runtime, "cudaGraphLaunch"};
    decltype(&cudaGraphExecDestroy) graph_destroy = Symbol{runtime, "cudaGraphExecDestroy"};
};

struct Nccl {
    void* library;
    std::string version;                            ///< "2.28.9"
    ncclResult_t (*revoke)(ncclComm_t, int flags);  ///< Null before 2.28.7.
    decltype(&ncclGetErrorString) error_string = Symbol{library, "ncclGetErrorString"};
    decltype(&ncclGetLastError) last_error = Symbol{library, "ncclGetLastError"};
    decltype(&ncclGetUniqueId) get_unique_id = Symbol{library, "ncclGetUniqueId"};
    decltype(&ncclCommInitRankConfig) init_rank = Symbol{library, "ncclCommInitRankConfig"};
    decltype(&ncclCommGetAsyncError) async_error = Symbol{library, "ncclCommGetAsyncError"};
    decltype(&ncclCommAbort) abort = Symbol{library, "ncclCommAbort"};
    decltype(&ncclCommRegister) register_memory = Symbol{library, "ncclCommRegister"};
    decltype(&ncclCommDeregister) deregister_memory = Symbol{library, "ncclCommDeregister"};
    decltype(&ncclGroupStart) group_start = Symbol{library, "ncclGroupStart"};
    decltype(&ncclGroupEnd) group_end = Symbol{library, "ncclGroupEnd"};
    decltype(&ncclAllReduce) allreduce = Symbol{library, "ncclAllReduce"};
    decltype(&ncclReduce) reduce = Symbol{library, "ncclReduce"};
    decltype(&ncclReduceScatter) reduce_scatter = Symbol{library, "ncclReduceScatter"};
    decltype(&ncclBroadcast) broadcast = Symbol{library, "ncclBroadcast"};
    decltype(&ncclAllGather) allgather = Symbol{library, "ncclAllGather"};
    decltype(&ncclSend) send = Symbol{library, "ncclSend"};
    decltype(&ncclRecv) receive = Symbol{library, "ncclRecv"};
};

/// Loads the driver's library without starting it. Returns why it cannot, or nothing.
std::string try_driver();

/// Finds every function, and calls none.
Cuda resolve_cuda();

/// Each throws `Errc::system` if its library is missing or of the wrong version.
const Cuda& cuda();
const Nccl& nccl();

/// Throws `Errc::system`: "cannot `action`: ", then what the status says.
[[noreturn]] void throw_status(cudaError_t status, std::string_view action);

inline void check(cudaError_t status, std::string_view action) {
    if (status != cudaSuccess) [[unlikely]]
        throw_status(status, action);
}

/// Makes a device's context the thread's current one for a while. `cudaSetDevice` could not undo that in a thread that
/// had none, without making a context on device 0. It also lets the thread's calls go on beside the program's
/// capture of a graph, which they would otherwise spoil.
class ContextGuard {
public:
    ContextGuard(const Cuda& library, CUcontext context) noexcept : library_(library), context_(context) {
        library.get_context(&before_);
        if (before_ != context) library.set_context(context);
        library.exchange_capture_mode(&mode_);
    }
    ContextGuard(const ContextGuard&) = delete;

    ~ContextGuard() {
        library_.exchange_capture_mode(&mode_);
        if (before_ != context_) library_.set_context(before_);
    }

private:
    const Cuda& library_;
    CUcontext context_;
    CUcontext before_ = nullptr;
    cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tutti::detail::gpu
