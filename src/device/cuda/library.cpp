#include "device/cuda/library.hpp"

#include <tutti/error.hpp>

#include <dlfcn.h>

#include "base/signal_block.hpp"
#include "base/text.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr const char* driver_file = "libcuda.so.1";
constexpr int cuda_major = CUDART_VERSION / 1000;

constexpr int oldest_nccl = NCCL_VERSION(2, 27, 0);
constexpr int oldest_with_revoke = NCCL_VERSION(2, 28, 7);

[[noreturn]] void refuse(std::string_view product, std::string_view reason) {
    throw Error(Errc::system, fmt::format("cannot use {}: {}", product, reason));
}

/// Looks where the loader does, and then in the toolkit of the build.
void* open_library(std::string_view product, const std::string& file) {
    const SignalBlock block;
    if (void* const library = ::dlopen(file.c_str(), RTLD_NOW)) return library;
    const std::string reason = ::dlerror();
    if (void* const library = ::dlopen((CUDA_LIBRARY_FOLDER "/" + file).c_str(), RTLD_NOW)) return library;
    refuse(product, reason + "; install it, or add its folder to LD_LIBRARY_PATH");
}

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
    if (driver == 0) refuse("CUDA", "NVIDIA's driver is not installed, or not running");
    if (driver / 1000 < cuda_major) {
        refuse("CUDA", fmt::format("the driver supports CUDA {}, but tutti was built for CUDA {}; update the driver",
                                   cuda_version_text(driver), cuda_major));
    }
    if (runtime / 1000 != cuda_major) {
        refuse("CUDA", fmt::format("its runtime is {}, but tutti was built for CUDA {}", cuda_version_text(runtime),
                                   cuda_major));
    }
    return loaded;
}

Nccl load_nccl() {
    void* const library = open_library("NCCL", "libnccl.so.2");
    const decltype(&ncclGetVersion) get_version = Symbol{library, "ncclGetVersion"};
    int version = 0;
    get_version(&version);
    if (version < oldest_nccl) {
        refuse("NCCL", fmt::format("the installed one is {}, but tutti needs {} or later", nccl_version_text(version),
                                   nccl_version_text(oldest_nccl)));
    }
    decltype(Nccl::revoke) revoke = nullptr;
    if (version >= oldest_with_revoke) revoke = Symbol{library, "ncclCommRevoke"};
    return {library, nccl_version_text(version), revoke};
}

}  // namespace

std::string try_driver() { return ::dlopen(driver_file, RTLD_LAZY) != nullptr ? "" : ::dlerror(); }

Cuda resolve_cuda() {
    return {open_library("NVIDIA's driver", driver_file),
            open_library("CUDA", fmt::format("libcudart.so.{}", cuda_major))};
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
