// Collectives in CUDA graphs.
#include <functional>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The calls that `record` makes on the job's stream.
struct Captured {
    Captured(const GpuJob& job, const std::function<Future<>()>& record) {
        require_cuda(cudaStreamBeginCapture(job.stream, cudaStreamCaptureModeGlobal));
        confirmed = record();
        require_cuda(cudaStreamEndCapture(job.stream, &graph));
    }
    Captured(const Captured&) = delete;
    ~Captured() { cudaGraphDestroy(graph); }

    cudaGraph_t graph = nullptr;
    Future<> confirmed;
};

ProcessSet connected_copy(const GpuJob& job) {
    ProcessSet set = job.world.duplicate({.lanes = 2});
    cuda::connect(set).get();
    return set;
}

}  // namespace

TEST_CASE("captured collectives run at each launch of their graph, and not before") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    Array<float> data(job, 100, -1);
    const Array<float> gathered(job, job.size, -1);
    Future<> averaged;
    Captured captured(job, [&] {
        averaged = set.allreduce(data.all(), {.op = Op::average});
        return set.allgather(data.part(99, 1), gathered.all());
    });
    averaged.get();
    captured.confirmed.get();
    CHECK(gathered.read().back() == -1);

    cuda::Graph graph(set, captured.graph);
    for (int step = 1; step <= 3; ++step) {
        data.write(std::vector(100, static_cast<float>(2 * step * (job.rank + 1))));
        Future<> launched = graph.launch(job.stream);
        job.hand_over(launched).get();
        for (const float value : gathered.read()) CHECK(value == doctest::Approx(step * (job.size + 1)));
        launched.get();
        job.warm_up(set);
    }
}

TEST_CASE("a graph shares no scratch memory with the calls that run beside it") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    const Array<float> first(job, job.size, 2);
    const Array<float> second(job, job.size, 8);
    const Array<float> sums(job, 2, -1);
    const auto halve = [&](const Array<float>& in, std::size_t at) {
        return set.reduce_scatter(in.all(), sums.part(at, 1), {.prescale = 0.5});
    };
    for (int lane = 0; lane < set.lanes(); ++lane) halve(second, 1).get();
    Captured captured(job, [&] { return halve(first, 0); });
    captured.confirmed.get();
    const cuda::Graph graph(set, captured.graph);
    Future<> launched = graph.launch(job.stream);
    halve(second, 1).get();
    launched.get();
    CHECK(sums.read() == std::vector{1.0F * static_cast<float>(job.size), 4.0F * static_cast<float>(job.size)});
}

TEST_CASE("a captured call can be handed over only to its own stream") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    const Array<int> data(job, 100, 1);
    Captured captured(job, [&] { return set.allreduce(data.all()); });
    CHECK_NOTHROW(job.hand_over(captured.confirmed).get());
    check_error(error_of(cuda::hand_over(captured.confirmed, nullptr)), Errc::invalid_argument, {"another stream"});
    captured.confirmed.get();
}

TEST_CASE("members that capture different calls get a mismatch") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    const Array<int> data(job, 100, 1);
    Captured captured(job, [&] { return set.allreduce(data.part(0, job.is_last() ? 99 : 100)); });
    check_error(error_of(std::move(captured.confirmed)), Errc::mismatch, {"count is"});
}

TEST_CASE("a member that captures a call that the others run gets a mismatch") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    const Array<int> data(job, 100, 1);
    const auto call = [&] { return set.allreduce(data.all()); };
    check_error(error_of(job.is_last() ? std::move(Captured(job, call).confirmed) : call()), Errc::mismatch,
                {"the place of the buffers"});
}

TEST_CASE("members that launch different graphs get a mismatch") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    const ProcessSet set = connected_copy(job);
    const Array<int> data(job, 100, 1);
    Captured sum(job, [&] { return set.allreduce(data.all()); });
    sum.confirmed.get();
    Captured maximum(job, [&] { return set.allreduce(data.all(), {.op = Op::max}); });
    maximum.confirmed.get();
    cuda::Graph graph(set, job.is_last() ? maximum.graph : sum.graph);
    check_error(error_of(graph.launch(job.stream)), Errc::mismatch);
    data.clear();
}

TEST_CASE("the launch of a graph has a deadline, which ends its kernels") {
    const GpuJob job;
    const ProcessSet set = connected_copy(job);
    const Array<int> data(job, 100, 1);
    Captured captured(job, [&] { return set.allreduce(data.all()); });
    captured.confirmed.get();
    cuda::Graph graph(set, captured.graph);
    job.world.barrier().get();
    if (job.rank == 0) {
        check_error(error_of(graph.launch(job.stream, {.timeout = 200ms})), Errc::timeout);
        finish_stream(job.stream);
        check_error(error_of(graph.launch(job.stream)), Errc::timeout);
    }
    job.world.barrier().get();
}

TEST_CASE("a set that is not connected, a message and an operation that NCCL lacks cannot be captured") {
    const GpuJob job;
    const Array<int> data(job, 100, 1);
    const auto refuses = [&](const std::function<Future<>()>& call) {
        check_error(error_of(std::move(Captured(job, call).confirmed)), Errc::invalid_argument,
                    {"captured into a graph"});
    };
    const std::array sets{job.world.duplicate(), connected_copy(job), connected_copy(job)};
    job.world.barrier().get();
    refuses([&] { return sets[0].allreduce(data.all()); });
    refuses([&] { return sets[1].send(data.all(), (job.rank + 1) % job.size); });
    refuses([&] { return sets[2].allreduce(data.all(), {.op = Op::bit_or}); });
}

TEST_CASE("a graph must hold calls of its set, and of no other") {
    const GpuJob job;
    const std::array sets{connected_copy(job), connected_copy(job)};
    const Array<int> data(job, 100, 1);
    Captured captured(job, [&] { return sets[0].allreduce(data.all()); });
    captured.confirmed.get();
    const Captured empty(job, [] { return Future<>(); });
    job.world.barrier().get();
    check_error(error_of([&] { const cuda::Graph refused(sets[1], captured.graph); }), Errc::invalid_argument);
    check_error(error_of([&] { const cuda::Graph refused(sets[0], empty.graph); }), Errc::invalid_argument);
}
