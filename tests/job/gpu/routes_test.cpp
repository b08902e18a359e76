// Which way the data takes, and what that costs. Only the double can tell.
#include <deque>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;
using gpu_double::Activity;

namespace {

constexpr std::size_t mib = 1 << 20;

std::vector<Activity> activities_of(std::string_view kind) {
    std::vector<Activity> found = the_double()->timeline();
    std::erase_if(found, [&](const Activity& activity) { return activity.kind != kind; });
    return found;
}

void start_afresh(const GpuJob& job) {
    if (job.has_device) finish_stream(job.stream);
    the_double()->clear();
}

}  // namespace

TEST_CASE("a set of GPUs uses NCCL for every collective, and copies nothing") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const ProcessSet& set = job.world;
    const Array<float> one(job, 8, 1);
    const Array<float> many(job, 8 * job.size, 1);
    const Array<float> more(job, 8 * job.size, 1);
    const std::vector<std::size_t> counts(job.size, 8);
    job.warm_up(set);
    start_afresh(job);
    set.allreduce(one.all()).get();
    set.reduce(one.all(), one.all()).get();
    set.broadcast(one.all()).get();
    set.reduce_scatter(many.all(), one.all()).get();
    set.allgather(one.all(), many.all()).get();
    set.allgather_ragged(one.all(), many.all(), counts).get();
    set.gather(one.all(), many.all()).get();
    set.scatter(many.all(), one.all()).get();
    set.alltoall(many.all(), more.all()).get();
    set.alltoall_ragged(many.all(), counts, more.all(), counts).get();
    set.allreduce_grouped(group(one.all(), many.all(), more.all())).get();

    CHECK(the_double()->counters().kernels == 11);
    for (const Activity& work : the_double()->timeline()) CHECK_MESSAGE(work.communicator_size == job.size, work.kind);
}

TEST_CASE("NCCL uses the buffers of the members' lists where they are") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const Array<float> mine(job, 8, static_cast<float>(job.rank));
    std::deque<Array<float>> arrays;
    std::vector<Buffer> parts;
    for (int rank = 0; rank < job.size; ++rank) parts.emplace_back(arrays.emplace_back(job, 8, -1).all());
    job.warm_up(job.world);
    start_afresh(job);
    job.world.allgather(mine.all(), parts).get();
    job.world.reduce_scatter(parts, mine.all()).get();
    job.world.gather(mine.all(), parts).get();
    job.world.scatter(parts, mine.all()).get();

    CHECK(the_double()->counters().kernels == 4);
    CHECK(the_double()->counters().device_allocations == 0);
    for (const Activity& work : the_double()->timeline()) CHECK_MESSAGE(work.communicator_size == job.size, work.kind);
    CHECK(mine.read() == std::vector(8, static_cast<float>(job.rank * job.size)));
}

TEST_CASE("host buffers never touch the GPU of a job that has them") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    job.warm_up(job.world);
    std::vector<int> values(10, job.rank + 1);
    start_afresh(job);
    job.world.allreduce(values).get();
    CHECK(values.back() == job.triangle());
    CHECK(the_double()->timeline().empty());
}

TEST_CASE("a short call of a mixed set is copied to the host, and makes no communicator") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job({.gpu = !is_launched_last()});
    const Array<int> data(job, 1000, job.rank + 1);
    start_afresh(job);
    job.world.allreduce(data.all()).get();
    CHECK(the_double()->counters().inits == 0);
    CHECK(the_double()->timeline().size() == (job.has_device ? 2 : 0));
    CHECK(data.read().back() == job.triangle());
}

TEST_CASE("an island uses NCCL inside and staging between hosts, also when NCCL may not cross them") {
    SKIP_IF(the_double() == nullptr);
    for (const bool is_all_gpus : {false, true}) {
        const GpuJob job({.gpu = is_all_gpus || launched_host() == 0, .nccl_across_hosts = !is_all_gpus});
        SKIP_IF(job.world.host_count() == 1);
        const bool is_on_island = job.has_device && job.world.local_size() > 1;
        const Array<float> part(job, 3 * mib / 4, 1);
        const Array<float> whole(job, 3 * mib / 4 * job.size, 1);
        job.warm_up(job.world, 3 * mib / 4);
        start_afresh(job);
        job.world.allreduce(part.all()).get();
        job.world.broadcast(part.all(), {.root = job.size - 1}).get();
        job.world.allgather(part.all(), whole.all()).get();
        job.world.reduce_scatter(whole.all(), part.all()).get();

        CHECK(work_done()["ncclReduce"] == (is_on_island ? 2 * (1 + job.size) : 0));  // each block is two segments
        CHECK(work_done()["ncclBroadcast"] == (is_on_island ? 2 * (2 + job.size) : 0));
        for (const Activity& work : the_double()->timeline())
            CHECK((work.communicator == 0 || work.communicator_size == job.world.local_size()));
        CHECK(the_double()->counters().pageable_async_copies == 0);
        CHECK(part.read().back() == job.size * job.size);
    }
}

TEST_CASE("an encrypted job gives NCCL nothing that crosses hosts") {
    SKIP_IF(the_double() == nullptr || std::getenv("TUTTI_KEY") == nullptr);
    const GpuJob job({.nccl_across_hosts = true, .encrypt = true});
    const Array<float> data(job, 3 * mib / 4, 1);
    job.warm_up(job.world, 3 * mib / 4);
    start_afresh(job);
    job.world.allreduce(data.all()).get();
    if (job.rank == 0) job.world.send(data.all(), job.size - 1).get();
    if (job.rank == job.size - 1) job.world.receive(data.all(), 0).get();
    for (const Activity& work : the_double()->timeline())
        CHECK((work.communicator == 0 || work.communicator_size == job.world.local_size()));
    CHECK(data.read().back() == job.size);
}

TEST_CASE("the phases of a mixed allreduce overlap") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job({.gpu = launched_host() == 0});
    SKIP_IF(job.world.host_count() == 1);
    const Array<float> data(job, 24 * mib / 4, 1);
    job.warm_up(job.world, 3 * mib / 4);
    start_afresh(job);
    job.world.allreduce(data.all()).get();
    if (!job.has_device) return;

    // The first segment has crossed the network and is back on the GPUs before the last one sets out.
    const std::vector<Activity> inward = activities_of("ncclReduce");
    const std::vector<Activity> outward = activities_of("ncclBroadcast");
    REQUIRE(inward.size() == 12);
    REQUIRE(outward.size() == 12);
    CHECK(outward.front().end < inward.back().begin);
    // And several segments set out before the first is back.
    CHECK(inward[3].end <= outward.front().end);
    // The members share the copies.
    CHECK(activities_of("copy to host").size() < 12);
    CHECK(!activities_of("copy to device").empty());
}

TEST_CASE("staging memory is bounded, and a warm call allocates nothing") {
    SKIP_IF(the_double() == nullptr);
    for (const bool is_mixed : {false, true}) {
        const GpuJob job({.lanes = 2, .gpu = !is_mixed || !is_launched_last()});
        const Array<int> large(job, 3 * mib * job.size / 4, 1);
        const Array<int> small(job, 64 * job.size, 1);
        const gpu_double::Counters before = the_double()->counters();
        const auto run_all = [&] {
            for (int lane = 0; lane < 2; ++lane) job.world.allreduce(large.all()).get();
            for (int lane = 0; lane < 2; ++lane) job.world.allreduce(large.all(), {.op = Op::bit_xor}).get();
            const Array<int>& exchanged = is_mixed ? large : small;
            for (int lane = 0; lane < 2; ++lane) job.world.alltoall(exchanged.all(), exchanged.all()).get();
        };
        run_all();
        CHECK(the_double()->counters().peak_pinned_bytes - before.live_pinned_bytes == (job.has_device ? 8 * mib : 0));
        CHECK(the_double()->counters().peak_device_bytes - before.live_device_bytes < 10 * mib);

        the_double()->clear();
        run_all();
        const gpu_double::Counters warm = the_double()->counters();
        CHECK(warm.device_allocations + warm.pinned_allocations + warm.inits + warm.pageable_async_copies == 0);
    }
}

TEST_CASE("communicators are made and ended off the caller's thread, and nothing outlasts the runtime") {
    SKIP_IF(the_double() == nullptr);
    const gpu_double::Counters before = the_double()->counters();
    {
        const GpuJob job;
        job.warm_up(job.world);
        const std::size_t of_world = the_double()->counters().live_communicators;
        job.warm_up(job.world.duplicate());
        CHECK(comes_true([&] { return the_double()->counters().live_communicators == of_world; }));
        job.world.barrier().get();  // a member that left would end the world's too
    }
    const gpu_double::Counters after = the_double()->counters();
    CHECK(after.inits > 0);
    CHECK(after.live_communicators == 0);
    CHECK(after.live_device_bytes + after.live_pinned_bytes == before.live_device_bytes + before.live_pinned_bytes);
    CHECK(after.live_streams + after.live_events == before.live_streams + before.live_events);
    for (const gpu_double::BlockingCall& call : the_double()->blocking_calls())
        CHECK((call.kind == "free" || call.thread != ::gettid()));
}
