// For scripts/test-gpus. Loads CUDA and NCCL as tutti does, and prints "real" or "double", the number of GPUs, and
// NCCL's version. It reports each library that is missing.
#include <dlfcn.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "device/cuda/library.hpp"
#include "device/cuda/platform.hpp"

namespace {

using namespace tutti::detail;

template <class Function>
bool is_of_the_double(Function* function) {
    Dl_info place{};
    ::dladdr(reinterpret_cast<void*>(function), &place);
    return ::dlsym(::dlopen(place.dli_fname, RTLD_LAZY), "gpu_double_control") != nullptr;
}

template <class Load>
bool succeeds(Load load) {
    try {
        load();
        return true;
    } catch (const tutti::Error& error) {
        log_error(error.what());
        return false;
    }
}

}  // namespace

int main() {
    int gpus = 0;
    const bool has_gpu = succeeds([&] { gpus = gpu::cuda_platform().count_devices(); });
    const bool has_nccl = succeeds(gpu::nccl);
    if (!has_nccl)
        log_error("NCCL comes neither with tutti nor in the archive of its tests; PyTorch has one in nvidia/nccl/lib");
    if (!has_gpu || !has_nccl) return 1;
    const bool is_double = is_of_the_double(gpu::cuda().get_context) || is_of_the_double(gpu::cuda().device_count) ||
                           is_of_the_double(gpu::nccl().allreduce);
    fmt::print("{} {} {}\n", is_double ? "double" : "real", gpus, gpu::nccl().version);
}
