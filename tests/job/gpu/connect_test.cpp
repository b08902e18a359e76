// What a program can prepare: a set's communicators, and the registration of its buffers.
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Every rank sends its number to every other, all at once.
void send_to_all(const GpuJob& job, const ProcessSet& set, const Array<int>& mine, const Array<int>& theirs) {
    std::vector<Future<>> calls;
    for (int other = 0; other < job.size; ++other) {
        if (other == job.rank) continue;
        calls.push_back(set.send(mine.all(), other, {.tag = job.rank}));
        calls.push_back(set.receive(theirs.part(other, 1), other, {.tag = other}));
    }
    for (Future<>& call : calls) call.get();
    std::vector<int> expected(job.size);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(theirs.read() == expected);
}

}  // namespace

TEST_CASE("a connected set serves collectives and messages") {
    const GpuJob job;
    const ProcessSet set = job.world.duplicate({.lanes = 2});
    cuda::connect(set, {.messages = true}).get();
    for (int lane = 0; lane < 2; ++lane) {
        const Array<int> data(job, 100, job.rank + 1);
        set.allreduce(data.all()).get();
        CHECK(data.read().back() == job.triangle());
    }
    send_to_all(job, set, {job, 1, job.rank}, {job, static_cast<std::size_t>(job.size), job.rank});
}

TEST_CASE("a connected set makes no more communicators, so the model may take all the memory") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const ProcessSet set = job.world.duplicate({.lanes = 3});
    const Array<float> data(job, 100, 2);
    const Array<int> mine(job, 1, job.rank);
    const Array<int> theirs(job, job.size, job.rank);
    cuda::connect(set).get();
    CHECK(the_double()->counters().inits == 3);
    cuda::connect(set, {.messages = true}).get();
    CHECK(the_double()->counters().inits == 4);

    configure_double([](gpu_double::Settings& settings) { settings.memory_limit = 0; });
    for (int lane = 0; lane < 3; ++lane) set.allreduce(data.all(), {.op = Op::average}).get();
    CHECK(data.read().back() == doctest::Approx(2));
    send_to_all(job, set, mine, theirs);
    CHECK(work_done()["ncclSend"] == job.size - 1);
    CHECK(the_double()->counters().inits == 4);
}

TEST_CASE("a member without room for a communicator fails the connection on all") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    if (job.is_last())
        configure_double(
            [](gpu_double::Settings& settings) { settings.communicator_bytes = settings.memory_limit + 1; });
    const Error error = error_of(cuda::connect(job.world));
    check_error(error, Errc::system, {"out of memory"});
    CHECK(error.ranks() == std::vector{job.size - 1});
}

TEST_CASE("messages that are ready together share kernels") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const ProcessSet pair = job.world.subset({0, 1});
    if (!pair.included()) return;
    cuda::connect(pair, {.messages = true}).get();
    constexpr std::size_t count = 16;
    const Array<int> sent(job, count, job.rank + 1);
    const Array<int> received(job, count, 0);
    the_double()->clear();

    // The first launch is held up until the barrier has shown that each rank knows of all the other's calls.
    configure_double([](gpu_double::Settings& settings) { settings.stalled = gpu_double::Stall::launches; });
    std::vector<Future<>> calls;
    for (std::size_t index = 0; index < count; ++index) {
        calls.push_back(pair.send(sent.part(index, 1), 1 - job.rank));
        calls.push_back(pair.receive(received.part(index, 1), 1 - job.rank));
    }
    for (int round = 0; round < 3; ++round) pair.barrier().get();
    the_double()->configure(job.settings);
    for (Future<>& call : calls) call.get();
    CHECK(received.read() == std::vector(count, 2 - job.rank));
    CHECK(work_done()["ncclSend"] == count);
    CHECK(the_double()->counters().kernels < count);
}

TEST_CASE("a buffer is registered with each communicator of a connected set, for as long as the object lives") {
    const GpuJob job;
    const ProcessSet set = job.world.duplicate({.lanes = 2});
    const Array<int> data(job, 100, job.rank + 1);
    cuda::connect(set).get();
    {
        const cuda::Registration registration(set, data.all());
        set.allreduce(data.all()).get();
        CHECK(data.read().back() == job.triangle());
        if (the_double() != nullptr) CHECK(the_double()->counters().live_registrations == 2);
    }
    if (the_double() != nullptr) CHECK(the_double()->counters().live_registrations == 0);
    set.barrier().get();  // a member that left would end the communicators
}

TEST_CASE("a registration needs a connected set and a device buffer, and may outlive the set's communicators") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    const Array<int> data(job, 100, 1);
    const Array<int> on_host(job, 100, 1, false);
    const auto refusal = [&](const ProcessSet& set, const Array<int>& array) {
        return error_of([&] { const cuda::Registration refused(set, array.all()); });
    };
    check_error(refusal(job.world.duplicate(), data), Errc::invalid_argument, {"connect"});

    const ProcessSet set = job.world.duplicate();
    const ProcessSet spare = job.world.duplicate();
    for (const ProcessSet& each : {set, spare}) cuda::connect(each).get();
    const cuda::Registration registration(set, data.all());
    job.world.barrier().get();
    check_error(refusal(spare, on_host), Errc::invalid_argument);
    check_error(error_of(set.allreduce(data.part(0, 1 + job.rank))), Errc::mismatch);
    if (the_double() != nullptr) CHECK(comes_true([] { return the_double()->counters().live_registrations == 0; }));
}

TEST_CASE("a connected set that NCCL does not span takes a registration, and says why it cannot capture") {
    const GpuJob job({.nccl_across_hosts = false});
    SKIP_IF(job.world.host_count() == 1);
    cuda::connect(job.world).get();
    const Array<int> data(job, 100, 1);
    CHECK_NOTHROW(cuda::Registration(job.world, data.all()));
    job.world.barrier().get();
    cudaGraph_t graph = nullptr;
    require_cuda(cudaStreamBeginCapture(job.stream, cudaStreamCaptureModeGlobal));
    Future<> call = job.world.allreduce(data.all());
    require_cuda(cudaStreamEndCapture(job.stream, &graph));
    require_cuda(cudaGraphDestroy(graph));
    check_error(error_of(std::move(call)), Errc::invalid_argument, {"has to go through the host"});
}
