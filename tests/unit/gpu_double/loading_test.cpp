// This program is linked against the real runtime, and finds the double only through LD_LIBRARY_PATH.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include "support/gpu_double/control.hpp"

namespace tutti::gpu_double {

TEST_CASE("a linked runtime and the libraries opened by name are one double") {
    REQUIRE(control() != nullptr);
    void* nccl = dlopen("libnccl.so.2", RTLD_NOW);
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(nccl != nullptr);
    REQUIRE(nccl == driver);
    CHECK(dlsym(nccl, "ncclAllReduce") != nullptr);

    cudaStream_t stream = nullptr;
    CHECK(cudaStreamCreate(&stream) == cudaSuccess);
    CHECK(control()->counters().live_streams == 1);
    CUcontext context = nullptr;
    CHECK(reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(driver, "cuCtxGetCurrent"))(&context) == CUDA_SUCCESS);
    CHECK(context != nullptr);
}

}  // namespace tutti::gpu_double
