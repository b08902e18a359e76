// The promises, on GPUs. Freeing a buffer that a kernel or a copy still uses is a fault in the double, so each case
// also shows that a failed future has let go of its buffers. So is clearing one on the caller's stream.
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;
using gpu_double::Breakdown;

namespace {

/// So long that a call through the host takes its turn with the staging buffers.
constexpr std::size_t staged_count = 600'000;

/// The sets of a cycle fail one by one. An operation that only waited behind one of them may finish meanwhile, with the
/// right sum, and then its set fails after it.
Error error_in_cycle(Future<> operation, const ProcessSet& set, const Array<int>& data) {
    try {
        operation.get();
    } catch (const Error& error) {
        return error;
    }
    if (the_double() != nullptr) CHECK(data.read().back() == set.size());  // on hardware the op may be no sum
    set.when_failed().get();
    return set.error().value();
}

void expect_all_aborted() {
    if (the_double() == nullptr) return;
    CHECK(comes_true(
        [] { return the_double()->counters().live_communicators == the_double()->counters().waiting_inits; }));
    for (const gpu_double::BlockingCall& call : the_double()->blocking_calls())
        CHECK((call.kind != "abort" || call.thread != ::gettid()));
}

}  // namespace

TEST_CASE("a mismatch is an error on all members, whether NCCL hangs or ends with junk") {
    for (const Breakdown breakdown : {Breakdown::hang, Breakdown::junk}) {
        for (const bool is_warm : {false, true}) {
            const GpuJob job;
            GpuJob::tolerate_disagreement(breakdown);
            for (const std::size_t count : {100, 298, 300}) {
                if (is_warm) job.warm_up<int>(job.world, count);
            }
            const Array<int> good(job, 100, job.rank + 1);
            const Array<int> bad(job, job.is_last() ? 298 : 300, 1);
            const Array<int> later(job, 100, 1);
            Future<> before = job.world.allreduce(good.all());
            Future<> mismatched = job.world.allreduce(bad.all(), {.name = "bias"});
            Future<> after = job.world.allreduce(later.all());
            check_error(error_of(std::move(mismatched)), Errc::mismatch, {"\"bias\"", "count is", "298"});
            bad.clear();
            check_error(error_of(std::move(after)), Errc::mismatch);
            before.get();
            CHECK(good.read().back() == job.triangle());
            expect_all_aborted();
        }
    }
}

TEST_CASE("a mismatch that NCCL cannot see is an error too") {
    SKIP_IF(on_opencl);
    const GpuJob job;
    job.warm_up(job.world);
    const Array<int> data(job, 10, 1);
    check_error(error_of(job.world.broadcast(data.all(), {.name = job.is_last() ? "weights" : "biases"})),
                Errc::mismatch, {"name is"});
}

TEST_CASE("splits that do not match the counts are a mismatch") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    job.warm_up(job.world);
    const std::vector<std::size_t> splits(job.size, 2);
    std::vector<std::size_t> counts = splits;
    if (job.is_last()) counts[0] = 3;
    const Array<int> in(job, 2 * job.size, 1);
    const Array<int> out(job, 2 * job.size + counts[0] - 2, 1);
    check_error(error_of(job.world.alltoall_ragged(in.all(), splits, out.all(), counts)), Errc::mismatch,
                {"expect 3 elements from rank 0, whose splits send 2"});
}

TEST_CASE("a time-out names the absent member, and ends the kernel") {
    const GpuJob job;
    job.warm_up<int>(job.world, 100);
    const Array<int> data(job, 100, 1);
    if (job.is_last()) job.await_cue();
    const Error error = error_of(job.world.allreduce(data.all(), {.timeout = job.rank == 0 ? 600ms : 50s}));
    if (job.rank == 0) job.cue(job.size - 1);
    check_error(error, Errc::timeout, {"timed out on rank 0"});
    CHECK(error.ranks() == std::vector{job.size - 1});
    data.clear();
    expect_all_aborted();
}

TEST_CASE("no member succeeds over the junk of an aborted kernel") {
    SKIP_IF(the_double() == nullptr);
    for (const bool is_mixed : {false, true}) {
        const GpuJob job({.gpu = !is_mixed || launched_host() == 0});
        GpuJob::tolerate_disagreement(Breakdown::junk);
        const Array<int> data(job, is_mixed ? staged_count : 100, 1);
        for (int lane = 0; lane < job.world.lanes(); ++lane) job.world.allreduce(data.all()).get();
        if (job.rank == 1) the_double()->fail_kernel(1);
        const Error error = error_of(job.world.allreduce(data.all()));
        check_error(error, Errc::system, {"NCCL", "the test made this kernel fail"});
        expect_all_aborted();
    }
}

TEST_CASE("a failed operation keeps its buffers while its stream is held up") {
    SKIP_IF(!can_hold_streams());
    const GpuJob job;
    job.warm_up<int>(job.world, 100);
    const Array<int> data(job, 100, 1);
    const Gate gate(job.stream);
    Future<> reduced = job.world.allreduce(data.all(), {.timeout = 200ms});
    check_error(error_of(job.world.barrier()), Errc::timeout);
    if (!on_opencl) CHECK_FALSE(reduced.ready());  // its kernel is queued
    gate.open();
    check_error(error_of(std::move(reduced)), Errc::timeout);
    data.clear();
}

TEST_CASE("an exception aborts the unfinished operations on every route, and other sets go on") {
    for (const int route : {0, 1, 2, 3}) {
        const GpuJob job({.gpu = route != 2 || !is_launched_last()});
        GpuJob::tolerate_disagreement();
        const ProcessSet set = job.world.duplicate({.lanes = 1});
        const Array<int> data(job, 3'000'000, 1);
        const auto start = [&] { return set.allreduce(data.all(), {.op = route == 3 ? Op::bit_or : Op::sum}); };
        if (route > 0) start().get();
        job.world.barrier().get();
        if (job.rank == 0) {
            const auto give_up = [&] {
                const Future<> abandoned = start();
                const Future<> never_joined = set.barrier();
                pause_for(10ms);
                throw std::runtime_error("the program's own");
            };
            CHECK_THROWS_AS(give_up(), std::runtime_error);
            job.cue_others();
        } else {
            Future<> joined = start();
            job.await_cue();
            const Error error = error_of([&] {
                joined.get();
                set.barrier().get();
                set.barrier().get();
            });
            check_error(error, Errc::aborted, {"rank 0"});
        }
        job.warm_up(job.world);
    }
}

TEST_CASE("sets that are called in different orders are reported") {
    for (const bool is_warm : {false, true}) {
        for (const bool awaits_first : {false, true}) {
            // Hardware may well run two kernels at once, but the staging buffers serve one call at a time.
            const bool is_staged = the_double() == nullptr;
            const GpuJob job;
            GpuJob::tolerate_disagreement(Breakdown::hang);
            if (!is_staged) configure_double([](gpu_double::Settings& settings) { settings.shares_queues = true; });
            std::vector<ProcessSet> sets{job.world.duplicate({.lanes = 1}), job.world.duplicate({.lanes = 1})};
            std::vector<std::string_view> names{"gradients", "activations"};
            for (const ProcessSet& set : sets) {
                if (is_warm) job.warm_up<int>(set, 100);
            }
            if (job.is_last()) std::swap(sets[0], sets[1]);
            if (job.is_last()) std::swap(names[0], names[1]);
            const Array<int> one(job, is_staged ? staged_count : 100, 1);
            const Array<int> other(job, is_staged ? staged_count : 100, 1);
            const Op op = is_staged ? Op::bit_or : Op::sum;
            Future<> first = sets[0].allreduce(one.all(), {.op = op, .name = names[0]});
            Future<> second;
            if (!(awaits_first && job.is_last())) second = sets[1].allreduce(other.all(), {.op = op, .name = names[1]});
            check_error(error_in_cycle(std::move(first), sets[0], one), Errc::mismatch,
                        {"need one order", "\"gradients\"", "\"activations\""});
            if (awaits_first && job.is_last()) second = sets[1].allreduce(other.all(), {.op = op, .name = names[1]});
            check_error(error_in_cycle(std::move(second), sets[1], other), Errc::mismatch, {"need one order"});
        }
    }
}

TEST_CASE("a circle of three sets is reported, though no two ranks differ in their order") {
    const GpuJob job;
    SKIP_IF(job.size < 3);
    if (job.rank > 2) return;
    const ProcessSet with_next = job.world.subset({job.rank, (job.rank + 1) % 3});
    const ProcessSet with_previous = job.world.subset({job.rank, (job.rank + 2) % 3});
    const Array<int> one(job, on_opencl ? staged_count : 10, 1);
    const Array<int> other(job, on_opencl ? staged_count : 10, 1);
    Future<> first = with_next.allreduce(one.all());
    Future<> second = with_previous.allreduce(other.all());
    check_error(error_in_cycle(std::move(first), with_next, one), Errc::mismatch,
                {"rank 0 calls", "rank 1 calls", "rank 2 calls"});
    check_error(error_in_cycle(std::move(second), with_previous, other), Errc::mismatch, {"need one order"});
}

TEST_CASE("a slow member is not taken for one that calls in another order") {
    const GpuJob job;
    const ProcessSet other = job.world.duplicate();
    const Array<int> one(job, 100, 1);
    const Array<int> two(job, 100, 1);
    Future<> first = job.world.allreduce(one.all());
    if (job.is_last()) pause_for(500ms);
    Future<> second = other.allreduce(two.all());
    second.get();
    first.get();
    CHECK(one.read().back() + two.read().back() == 2 * job.size);
}

TEST_CASE("a communicator that cannot be made, and a GPU that fails, are errors on all members") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    const Array<int> data(job, 100, 1);
    const ProcessSet set = job.world.duplicate();
    if (job.is_last()) the_double()->fail_init(1);
    check_error(error_of(set.allreduce(data.all())), Errc::system, {"NCCL"});
    expect_all_aborted();

    job.warm_up(job.world);
    if (job.is_last()) the_double()->fail_cuda();
    const Error error = error_of(job.world.allreduce(data.all()));
    the_double()->fail_cuda(0);
    check_error(error, Errc::system, {"illegal"});
    CHECK(error.ranks() == std::vector{job.size - 1});
}

TEST_CASE("members that all have a device must agree on the place of the buffers") {
    for (const bool is_warm : {false, true}) {
        for (const std::size_t count : {std::size_t{10}, staged_count}) {
            const GpuJob job;
            GpuJob::tolerate_disagreement();
            if (is_warm) job.warm_up<int>(job.world, count);
            const Array<int> data(job, count, 1, !job.is_last());
            check_error(error_of(job.world.allreduce(data.all())), Errc::mismatch, {"the place of the buffers"});
        }
    }
}

TEST_CASE("members that all have a device must agree on passing a list to an allgather") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    const Array<int> mine(job, 1, 1);
    const Array<int> whole(job, job.size, 0);
    std::vector<Buffer> parts;
    for (int rank = 0; rank < job.size; ++rank) parts.emplace_back(whole.part(job.size - 1 - rank, 1));
    check_error(
        error_of(job.is_last() ? job.world.allgather(mine.all(), parts) : job.world.allgather(mine.all(), whole.all())),
        Errc::mismatch, {"the place of the buffers"});
}

TEST_CASE("the buffers of one call are all on the host or all on the device") {
    const GpuJob job;
    GpuJob::tolerate_disagreement();
    const Array<int> in(job, 10, 1);
    const Array<int> out(job, 10, 0, !job.is_last());
    const Error error = error_of(job.world.allreduce(in.all(), out.all()));
    check_error(error, Errc::invalid_argument, {"passed buffers both on the host and on the device"});
    CHECK(error.ranks() == std::vector{job.size - 1});
}
