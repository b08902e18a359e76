// Streams, lanes and sets: what waits for what.
#include <deque>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

Task<> reduce_and_hand_over(const GpuJob& job, const Array<int>& data, const ReductionOptions options) {
    Future<> reduced = job.world.allreduce(data.all(), options);
    co_await job.hand_over(reduced);
    const int result = data.read().back();  // on the stream, before the operation has been awaited
    CHECK(result == (options.op == Op::sum ? job.triangle() : job.triangle() / job.size));
    co_await reduced;
}

}  // namespace

TEST_CASE("an operation waits for what its stream holds, on every route") {
    SKIP_IF(!can_hold_streams());
    const GpuJob job;
    for (const Op op : {Op::sum, Op::sum, Op::bit_or, Op::adasum}) {
        const Gate gate(job.stream);
        const Array<float> data(job, 100, 2);
        Future<> reduced =
            job.world.allreduce(data.erased(op == Op::bit_or ? ElementType::int32 : ElementType::float32), {.op = op});
        pause_for(30ms);
        CHECK_FALSE(reduced.ready());
        gate.open();
        reduced.get();
        CHECK(data.read().back() == (op == Op::sum ? 2 * job.size : 2));
    }
}

TEST_CASE("an operation waits for the streams of all its buffers, and for nothing that they get later") {
    SKIP_IF(!can_hold_streams());
    GpuJob job;
    job.warm_up<int>(job.world, 100);
    const Stream first = job.stream;
    const std::unique_ptr<std::remove_pointer_t<Stream>, decltype(&close_stream)> closer(first, close_stream);
    const Array<int> in(job, 100, job.rank + 1);
    job.stream = open_stream();
    const Gate early(job.stream);
    const Array<int> out(job, 100, 0);
    Future<> reduced = job.world.allreduce(in.all(), out.all());
    const Gate late(first);
    pause_for(10ms);
    CHECK_FALSE(reduced.ready());
    early.open();
    reduced.get();
    late.open();
    check_sum(job, out);
}

TEST_CASE("a stream that was handed an operation sees its result") {
    GpuJob job;
    for (const Op op : {Op::sum, Op::sum, Op::average}) {
        const Array<int> data(job, 1000, job.rank + 1);
        job.runtime.run(reduce_and_hand_over(job, data, {.op = op}));
    }
}

TEST_CASE("collectives of one set that share a device buffer take turns, on any lane and route") {
    const GpuJob job;
    for (const int lanes : {1, 3}) {
        const ProcessSet set = job.world.duplicate({.lanes = lanes});
        job.warm_up(set);
        const Array<int> data(job, 100, job.rank + 1);
        if (job.rank != 0) job.await_cue();
        std::vector<Future<>> calls;
        for (const Op op : {Op::sum, Op::bit_or, Op::sum, Op::max})
            calls.push_back(set.allreduce(data.all(), {.op = op}));
        if (job.rank == 0) job.cue_others();
        for (Future<>& call : calls) call.get();
        check_sum(job, data, job.size);
    }
}

TEST_CASE("another set may not use the device buffer of an unfinished collective") {
    const GpuJob job;
    const Array<int> data(job, 100, job.rank + 1);
    if (job.rank != 0) job.await_cue();
    Future<> reduced = job.world.allreduce(data.all());
    if (job.rank == 0) {
        check_error(error_of(job.world.subset({0}).allreduce(data.part(50, 1))), Errc::invalid_argument,
                    {"still belongs to allreduce"});
        job.cue_others();
    }
    reduced.get();
    check_sum(job, data);
}

TEST_CASE("hand_over takes any call's future, and passes on its error") {
    const GpuJob job;
    std::vector<int> on_host(10, job.rank + 1);
    Future<> reduced = job.world.allreduce(on_host);
    job.hand_over(reduced).get();
    CHECK(on_host.back() == job.triangle());
    reduced.get();
    check_error(error_of(job.hand_over(reduced)), Errc::invalid_argument, {"empty future"});

    job.world.barrier().get();
    Future<> refused = job.world.broadcast(on_host, {.root = -1});
    check_error(error_of(job.hand_over(refused)), Errc::invalid_argument, {"root -1"});
    error_of(std::move(refused));
}

TEST_CASE("operations advance while their caller is away") {
    const GpuJob job;
    const Array<int> sum(job, 100, job.rank + 1);
    const Array<int> bits(job, 100, 1 << job.rank);
    Future<> first = job.world.allreduce(sum.all());
    Future<> second = job.world.allreduce(bits.all(), {.op = Op::bit_or});
    if (job.rank == 0) job.await_cue();
    first.get();
    second.get();
    if (job.is_last()) job.cue(0);
    check_sum(job, sum);
    CHECK(bits.read().back() == (1 << job.size) - 1);
}

TEST_CASE("overlapping sets, routes and host calls may all be under way at once") {
    const GpuJob job;
    std::vector<int> but_first(job.size - 1);
    std::iota(but_first.begin(), but_first.end(), 1);
    const std::vector<ProcessSet> sets{job.world, job.world.subset(but_first), job.world.duplicate({.lanes = 2})};
    std::deque<Array<int>> arrays;
    for (int index = 0; index < 60; ++index) arrays.emplace_back(job, 50 + index, 1, index % 5 != 3);

    std::vector<Future<>> calls;
    for (int index = 0; index < 60; ++index) {
        const ProcessSet& set = sets[index % 3];
        if (!set.included()) continue;
        calls.push_back(set.allreduce(arrays[index].all(), {.prescale = index % 7 == 2 ? 2.0 : 1.0}));
        if (index % 11 == job.rank) pause_for(2ms);
    }
    for (Future<>& call : calls) call.get();
    for (int index = 0; index < 60; ++index) {
        if (sets[index % 3].included())
            CHECK(arrays[index].read().back() == sets[index % 3].size() * (index % 7 == 2 ? 2 : 1));
    }
}

TEST_CASE("host calls on one set hold up no device call on another") {
    const GpuJob job;
    const ProcessSet other = job.world.duplicate();
    job.warm_up(job.world);
    std::vector<int> on_host(3, 1);
    const Array<int> data(job, 100, job.rank + 1);
    Future<> early;
    if (job.rank == 0) early = job.world.allreduce(on_host);
    other.allreduce(data.all()).get();
    (job.rank == 0 ? std::move(early) : job.world.allreduce(on_host)).get();
    check_sum(job, data);
    CHECK(on_host.back() == job.size);
}
