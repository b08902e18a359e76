// CUDA and NCCL, each loaded at first use and for good, so that one build runs with or without them.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace tutti::detail::gpu {

struct Cuda {
    decltype(&cuCtxGetCurrent) get_context;
    decltype(&cuCtxSetCurrent) set_context;

    decltype(&cudaRuntimeGetVersion) runtime_version;
    decltype(&cudaDriverGetVersion) driver_version;
    decltype(&cudaGetErrorString) error_string;
    decltype(&cudaGetLastError) take_last_error;
    decltype(&cudaPeekAtLastError) last_error;
    decltype(&cudaGetDeviceCount) device_count;
    decltype(&cudaGetDevice) get_device;
    decltype(&cudaSetDevice) set_device;
    decltype(&cudaDeviceGetPCIBusId) bus_id;
    decltype(&cudaPointerGetAttributes) pointer_attributes;
    decltype(&cudaStreamCreateWithFlags) stream_create;
    decltype(&cudaStreamDestroy) stream_destroy;
    decltype(&cudaStreamQuery) stream_query;
    decltype(&cudaStreamSynchronize) stream_synchronize;
    decltype(&cudaStreamWaitEvent) stream_wait_event;
    decltype(&cudaThreadExchangeStreamCaptureMode) exchange_capture_mode;
    decltype(&cudaStreamIsCapturing) stream_is_capturing;
    decltype(&cudaEventCreateWithFlags) event_create;
    decltype(&cudaEventDestroy) event_destroy;
    decltype(&cudaEventRecord) event_record;
    decltype(&cudaEventQuery) event_query;
    cudaError_t (*malloc)(void**, std::size_t);  // the names are overloaded
    decltype(&cudaFree) free;
    cudaError_t (*malloc_async)(void**, std::size_t, cudaStream_t);
    decltype(&cudaFreeAsync) free_async;
    cudaError_t (*host_alloc)(void**, std::size_t, unsigned);
    decltype(&cudaFreeHost) free_host;
    decltype(&cudaMemcpyAsync) memcpy_async;
    decltype(&cudaMemsetAsync) memset_async;
};

struct Nccl {
    std::string version;  ///< "2.28.9"
    decltype(&ncclGetErrorString) error_string;
    decltype(&ncclGetLastError) last_error;
    decltype(&ncclGetUniqueId) get_unique_id;
    decltype(&ncclCommInitRankConfig) init_rank;
    decltype(&ncclCommGetAsyncError) async_error;
    decltype(&ncclCommAbort) abort;
    decltype(&ncclRedOpCreatePreMulSum) create_scaled_sum;
    decltype(&ncclRedOpDestroy) destroy_op;
    decltype(&ncclGroupStart) group_start;
    decltype(&ncclGroupEnd) group_end;
    decltype(&ncclAllReduce) allreduce;
    decltype(&ncclReduce) reduce;
    decltype(&ncclReduceScatter) reduce_scatter;
    decltype(&ncclBroadcast) broadcast;
    decltype(&ncclAllGather) allgather;
    decltype(&ncclSend) send;
    decltype(&ncclRecv) receive;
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
