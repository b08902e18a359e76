// Which GPU a rank gets. The job has three ranks, and the double two GPUs.
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("more ranks on a host than GPUs is an error on all members") {
    SKIP_IF(the_double() == nullptr);
    const Job job;
    const Error error = error_of([&] {
        const int device = cuda::select_device(job.world);
        CHECK(device == job.rank);
        job.world.barrier().get();
    });
    check_error(error, Errc::invalid_argument, {"select_device: rank 2 would need GPU 2, but sees only 2"});
    CHECK(error.ranks() == std::vector{2});
}

TEST_CASE("the visible GPUs go to the ranks that may use one, and the others take part with host buffers") {
    SKIP_IF(the_double() == nullptr);
    const bool has_gpu = std::string_view(std::getenv("TUTTI_RANK")) != "0";
    const Job job({.gpu = has_gpu});
    std::vector<int> values(10, job.rank + 1);
    if (has_gpu) {
        CHECK(cuda::select_device(job.world) == job.rank - 1);
        int current = -1;
        require_cuda(cudaGetDevice(&current));
        CHECK(current == job.rank - 1);
        void* memory = nullptr;
        require_cuda(cudaMalloc(&memory, 40));
        require_cuda(cudaMemcpy(memory, values.data(), 40, cudaMemcpyDefault));
        job.world.allreduce(cuda::Span(static_cast<int*>(memory), 10)).get();
        require_cuda(cudaMemcpy(values.data(), memory, 40, cudaMemcpyDefault));
        require_cuda(cudaFree(memory));
    } else {
        job.world.allreduce(values).get();
    }
    CHECK(values.back() == job.triangle());
}
