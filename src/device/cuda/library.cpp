#include "device/cuda/library.hpp"

#include <tutti/error.hpp>

#include <dlfcn.h>

#include "base/signal_block.hpp"
#include "base/text.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr const char* driver_file = "libcuda.so.1";
constexpr int cuda_major = CUDART_VERSION / 1000;

// Before 2.26 the kernels of several communicators have no order, and 2.26 is known to hang in non-blocking mode.
constexpr int oldest_nccl = NCCL_VERSION(2, 27, 0);

class SharedLibrary {
public:
    /// Looks where the loader does, and then in the toolkit of the build.
    SharedLibrary(std::string_view product, const std::string& file) : product_(product) {
        const SignalBlock block;
        handle_ = ::dlopen(file.c_str(), RTLD_NOW);
        if (handle_ != nullptr) return;
        const std::string reason = ::dlerror();
        handle_ = ::dlopen((CUDA_LIBRARY_FOLDER "/" + file).c_str(), RTLD_NOW);
        if (handle_ == nullptr) refuse(reason + "; install it, or add its folder to LD_LIBRARY_PATH");
    }

    template <class Function>
    void resolve(const char* name, Function& function) const {
        function = reinterpret_cast<Function>(::dlsym(handle_, name));
        if (function == nullptr) refuse(fmt::format("the installed one has no function {}", name));
    }

    [[noreturn]] void refuse(std::string_view reason) const {
        throw Error(Errc::system, fmt::format("cannot use {}: {}", product_, reason));
    }

private:
    std::string_view product_;
    void* handle_;
};

std::string cuda_version_text(int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

std::string nccl_version_text(int code) {
    const int major = code < 10'000 ? 1000 : 10'000;
    return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

Cuda load_cuda() {
    const Cuda loaded = resolve_cuda();
    int runtime = 0;
    int driver = 0;
    loaded.runtime_version(&runtime);
    loaded.driver_version(&driver);
    const auto refuse = [](const std::string& reason) { throw Error(Errc::system, "cannot use CUDA: " + reason); };
    if (driver == 0) refuse("NVIDIA's driver is not installed, or not running");
    if (driver / 1000 < cuda_major) {
        refuse(fmt::format("the driver supports CUDA {}, but tutti was built for CUDA {}; update the driver",
                           cuda_version_text(driver), cuda_major));
    }
    if (runtime / 1000 != cuda_major) {
        refuse(
            fmt::format("its runtime is {}, but tutti was built for CUDA {}", cuda_version_text(runtime), cuda_major));
    }
    return loaded;
}

Nccl load_nccl() {
    const SharedLibrary library("NCCL", "libnccl.so.2");
    decltype(&ncclGetVersion) get_version = nullptr;
    library.resolve("ncclGetVersion", get_version);
    int version = 0;
    get_version(&version);
    if (version < oldest_nccl) {
        library.refuse(fmt::format("the installed one is {}, but tutti needs {} or later", nccl_version_text(version),
                                   nccl_version_text(oldest_nccl)));
    }
    Nccl loaded{};
    loaded.version = nccl_version_text(version);
    library.resolve("ncclGetErrorString", loaded.error_string);
    library.resolve("ncclGetLastError", loaded.last_error);
    library.resolve("ncclGetUniqueId", loaded.get_unique_id);
    library.resolve("ncclCommInitRankConfig", loaded.init_rank);
    library.resolve("ncclCommGetAsyncError", loaded.async_error);
    library.resolve("ncclCommAbort", loaded.abort);
    library.resolve("ncclRedOpCreatePreMulSum", loaded.create_scaled_sum);
    library.resolve("ncclRedOpDestroy", loaded.destroy_op);
    library.resolve("ncclGroupStart", loaded.group_start);
    library.resolve("ncclGroupEnd", loaded.group_end);
    library.resolve("ncclAllReduce", loaded.allreduce);
    library.resolve("ncclReduce", loaded.reduce);
    library.resolve("ncclReduceScatter", loaded.reduce_scatter);
    library.resolve("ncclBroadcast", loaded.broadcast);
    library.resolve("ncclAllGather", loaded.allgather);
    library.resolve("ncclSend", loaded.send);
    library.resolve("ncclRecv", loaded.receive);
    return loaded;
}

}  // namespace

std::string try_driver() { return ::dlopen(driver_file, RTLD_LAZY) != nullptr ? "" : ::dlerror(); }

Cuda resolve_cuda() {
    Cuda loaded{};
    const SharedLibrary driver("NVIDIA's driver", driver_file);
    driver.resolve("cuCtxGetCurrent", loaded.get_context);
    driver.resolve("cuCtxSetCurrent", loaded.set_context);

    const SharedLibrary library("CUDA", fmt::format("libcudart.so.{}", cuda_major));
    library.resolve("cudaRuntimeGetVersion", loaded.runtime_version);
    library.resolve("cudaDriverGetVersion", loaded.driver_version);
    library.resolve("cudaGetErrorString", loaded.error_string);
    library.resolve("cudaGetLastError", loaded.take_last_error);
    library.resolve("cudaPeekAtLastError", loaded.last_error);
    library.resolve("cudaGetDeviceCount", loaded.device_count);
    library.resolve("cudaGetDevice", loaded.get_device);
    library.resolve("cudaSetDevice", loaded.set_device);
    library.resolve("cudaDeviceGetPCIBusId", loaded.bus_id);
    library.resolve("cudaPointerGetAttributes", loaded.pointer_attributes);
    library.resolve("cudaStreamCreateWithFlags", loaded.stream_create);
    library.resolve("cudaStreamDestroy", loaded.stream_destroy);
    library.resolve("cudaStreamQuery", loaded.stream_query);
    library.resolve("cudaStreamSynchronize", loaded.stream_synchronize);
    library.resolve("cudaStreamWaitEvent", loaded.stream_wait_event);
    library.resolve("cudaThreadExchangeStreamCaptureMode", loaded.exchange_capture_mode);
    library.resolve("cudaStreamIsCapturing", loaded.stream_is_capturing);
    library.resolve("cudaEventCreateWithFlags", loaded.event_create);
    library.resolve("cudaEventDestroy", loaded.event_destroy);
    library.resolve("cudaEventRecord", loaded.event_record);
    library.resolve("cudaEventQuery", loaded.event_query);
    library.resolve("cudaMalloc", loaded.malloc);
    library.resolve("cudaFree", loaded.free);
    library.resolve("cudaMallocAsync", loaded.malloc_async);
    library.resolve("cudaFreeAsync", loaded.free_async);
    library.resolve("cudaHostAlloc", loaded.host_alloc);
    library.resolve("cudaFreeHost", loaded.free_host);
    library.resolve("cudaMemcpyAsync", loaded.memcpy_async);
    library.resolve("cudaMemsetAsync", loaded.memset_async);
    return loaded;
}

const Cuda& cuda() {
    static const Cuda loaded = load_cuda();
    return loaded;
}

const Nccl& nccl() {
    static const Nccl& loaded = *new Nccl(load_nccl());  // a static Runtime needs it after other statics are gone
    return loaded;
}

void throw_status(cudaError_t status, std::string_view action) {
    cuda().take_last_error();  // or the program would take it for its own
    throw Error(Errc::system, fmt::format("cannot {}: {}", action, cuda().error_string(status)));
}

}  // namespace tutti::detail::gpu
