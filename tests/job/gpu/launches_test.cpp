// When NCCL's kernels are launched, and on which streams.
#include <deque>
#include <set>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a warm call is launched and handed over at once, whatever the GPU and the other members do") {
    const GpuJob job;
    job.warm_up<int>(job.world, 100);
    const Array<int> data(job, 100, job.rank + 1);
    if (job.rank != 0) job.await_cue();
    std::vector<Future<>> calls;
    int factor = 1;
    for (int call = 0; call < 2 * job.world.lanes(); ++call) {
        if (call > 0) factor *= job.size;
        calls.push_back(job.world.allreduce(data.all()));
        Future<> handed = job.hand_over(calls.back());
        CHECK(handed.ready());
        handed.get();
    }
    if (job.rank == 0) job.cue_others();
    check_sum(job, data, factor);
    for (Future<>& call : calls) call.get();
}

TEST_CASE("the default streams can be handed an operation") {
    GpuJob job;
    const Stream own = job.stream;
    for (const Stream stream : {Stream(), cudaStreamLegacy, cudaStreamPerThread}) {
        job.stream = stream;
        for (const std::size_t count : {10, 10, 5000}) {
            const Array<int> data(job, count, job.rank + 1);
            Future<> reduced = job.world.allreduce(data.all());
            job.hand_over(reduced).get();
            check_sum(job, data);
            reduced.get();
        }
    }
    job.stream = own;
}

TEST_CASE("another set may use a collective's device buffer after a hand-over") {
    const GpuJob job;
    const ProcessSet other = job.world.duplicate();
    for (const ProcessSet& set : {job.world, other}) job.warm_up<int>(set, 100);
    const Array<int> data(job, 100, job.rank + 1);
    if (job.rank != 0) job.await_cue();
    Future<> first = job.world.allreduce(data.all());
    job.hand_over(first).get();
    Future<> second = other.allreduce(data.all());
    if (job.rank == 0) job.cue_others();
    first.get();
    second.get();
    check_sum(job, data, job.size);
}

TEST_CASE("lanes are communicators on streams of their own, made on first use") {
    const GpuJob job;
    const ProcessSet set = job.world.duplicate({.lanes = 3});
    std::deque<Array<int>> buckets;
    for (int index = 1; index <= 12; ++index) buckets.emplace_back(job, 100 * index, index * (job.rank + 1));
    set.allreduce(buckets[0].all()).get();
    if (the_double() != nullptr) CHECK(the_double()->counters().inits == 1);

    std::vector<Future<>> calls;
    for (std::size_t index = 1; index < buckets.size(); ++index) calls.push_back(set.allreduce(buckets[index].all()));
    for (std::size_t turn = 0; turn < calls.size(); ++turn) calls[(turn + job.rank) % calls.size()].get();
    for (int index = 1; index <= 12; ++index) check_sum(job, buckets[index - 1], index);
    if (the_double() == nullptr) return;

    std::set<std::tuple<std::size_t, std::uint64_t, std::uint64_t>> uses;
    std::set<std::uint64_t> streams;
    for (const gpu_double::Activity& work : the_double()->timeline()) {
        if (work.kind != "ncclAllReduce" || work.bytes % 400 != 0) continue;  // a new communicator runs some of its own
        uses.emplace(work.bytes / 400 % 3, work.communicator, work.stream);
        streams.insert(work.stream);
    }
    CHECK(uses.size() == 3);
    CHECK(streams.size() == 3);
    CHECK(the_double()->counters().inits == 3);
}

TEST_CASE("a thread with no current device may call, and still has none") {
    const GpuJob job;
    const Array<int> data(job, 100, job.rank + 1);
    int current = -1;
    std::thread([&] {
        job.world.allreduce(data.all()).get();
        cudaGetDevice(&current);
    }).join();
    CHECK(current == 0);
    check_sum(job, data);
}

TEST_CASE("a rank that runs ahead launches a bounded number of kernels") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const ProcessSet set = job.world.duplicate({.lanes = 1});
    job.warm_up<int>(set);
    const Array<int> data(job, 300, job.rank + 1);
    the_double()->clear();
    if (job.rank != 0) job.await_cue();
    std::vector<Future<>> calls;
    for (std::size_t index = 0; index < 300; ++index) calls.push_back(set.allreduce(data.part(index, 1)));
    if (job.rank == 0) {
        job.hand_over(calls[127]).get();
        pause_for(20ms);
        CHECK(the_double()->counters().kernels == 128);
        job.cue_others();
    }
    for (Future<>& call : calls) call.get();
    check_sum(job, data);
}

TEST_CASE("a set of high priority has such streams, and needs no common order with the other sets") {
    const GpuJob job;
    SKIP_IF(std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT") != nullptr);
    if (the_double() != nullptr)
        configure_double([](gpu_double::Settings& settings) { settings.shares_queues = true; });
    const ProcessSet urgent = job.world.duplicate({.lanes = 1, .high_priority = true});
    const Array<int> long_one(job, 200, job.rank + 1);
    const Array<int> short_one(job, 100, job.rank + 1);
    job.warm_up<int>(job.world, 200);
    job.warm_up<int>(urgent, 100);
    if (the_double() != nullptr) the_double()->clear();

    Future<> early;
    if (job.rank == 0) early = job.world.allreduce(long_one.all());
    urgent.allreduce(short_one.all()).get();
    (job.rank == 0 ? std::move(early) : job.world.allreduce(long_one.all())).get();
    check_sum(job, long_one);
    check_sum(job, short_one);
    if (the_double() == nullptr) return;
    for (const gpu_double::Activity& work : the_double()->timeline()) {
        if (work.communicator != 0) CHECK((work.priority < 0) == (work.bytes == 400));
    }
}
