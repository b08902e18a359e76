// The last rank does something wrong, and all members are told. NCCL is loaded once, so the first case must be first.
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

void expect_refusal(const Job& job, Future<> call, Errc code, std::initializer_list<std::string_view> parts) {
    const Error error = error_of(std::move(call));
    check_error(error, code, parts);
    CHECK(error.ranks() == std::vector{job.size - 1});
}

int device_count() {
    int count = 0;
    require_cuda(cudaGetDeviceCount(&count));
    return count;
}

}  // namespace

TEST_CASE("an NCCL that is too old") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    if (job.is_last()) configure_double([](gpu_double::Settings& settings) { settings.nccl_version = 21805; });
    const Array<int> data(job, 10, 1);
    expect_refusal(job, job.world.allreduce(data.all()), Errc::system,
                   {"NCCL: the installed one is 2.18.5", "2.27.0 or later"});
}

TEST_CASE("a host pointer given as device memory") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    job.warm_up(job.world);
    std::vector<int> on_host(10);
    const Array<int> data(job, 10, 1);
    expect_refusal(job, job.world.allreduce(job.is_last() ? cuda::Span(on_host.data(), 10) : data.span()),
                   Errc::invalid_argument, {"passed host memory as a device buffer", "bad_input_test.cpp"});
}

TEST_CASE("a buffer on another device") {
    const GpuJob job;
    SKIP_IF(!job.world.all(device_count() > 1).get());
    void* elsewhere = nullptr;
    require_cuda(cudaSetDevice((job.device + 1) % device_count()));
    require_cuda(cudaMalloc(&elsewhere, 40));
    require_cuda(cudaSetDevice(job.device));
    const Array<int> data(job, 10, 1);
    expect_refusal(job, job.world.allreduce(job.is_last() ? cuda::Span(static_cast<int*>(elsewhere), 10) : data.span()),
                   Errc::invalid_argument, {"passed a buffer on GPU", "but has GPU " + std::to_string(job.size - 1)});
    require_cuda(cudaFree(elsewhere));
}

TEST_CASE("two ranks on one GPU") {
    SKIP_IF(std::getenv("NCCL_HOSTID") != nullptr);
    const Job job;
    void* memory = nullptr;
    require_cuda(cudaSetDevice(0));
    require_cuda(cudaMalloc(&memory, 40));
    const Error error = error_of(job.world.allreduce(cuda::Span(static_cast<int*>(memory), 10)));
    check_error(error, Errc::invalid_argument, {"ranks 0 and 1 have the same GPU", "select_device"});
    CHECK(error.ranks() == std::vector{0, 1});
    require_cuda(cudaFree(memory));
}

TEST_CASE("a device that is out of memory") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const Array<int> data(job, 10, 1);
    if (job.is_last()) configure_double([](gpu_double::Settings& settings) { settings.memory_limit = 1 << 20; });
    const ProcessSet set = job.world.duplicate();
    expect_refusal(job, set.allreduce(data.all()), Errc::system, {"out of memory"});
    CHECK(cudaGetLastError() == cudaSuccess);

    the_double()->configure(job.settings);
    job.world.allreduce(data.all()).get();
    CHECK(data.read().back() == job.size);
}

TEST_CASE("a device buffer on a rank whose setting forbids it") {
    const Job job({.gpu = !is_launched_last()});
    std::vector<int> data(10, 1);
    job.world.allreduce(data).get();
    CHECK(data.back() == job.size);
    expect_refusal(job, job.is_last() ? job.world.allreduce(cuda::Span(data.data(), 10)) : job.world.allreduce(data),
                   Errc::invalid_argument, {"passed a device buffer, but its setting `gpu` is off"});
}
