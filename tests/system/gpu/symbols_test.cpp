// Runs on the real libraries, with the toolkit's stub for the driver.
#include <doctest/doctest.h>

#include "device/cuda/library.hpp"
#include "support/gpu_double/control.hpp"

using namespace tutti::detail;

TEST_CASE("the real libraries have every function that tutti uses") {
    REQUIRE(tutti::gpu_double::control() == nullptr);
    int version = 0;
    CHECK(gpu::resolve_cuda().runtime_version(&version) == cudaSuccess);
    CHECK(version / 1000 == CUDART_VERSION / 1000);
    CHECK(gpu::nccl().version.starts_with("2."));
}
