// `shrink` and `admit` where no process dies. tests/system/faults has the losses.
#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

int count_members(const ProcessSet& set) {
    std::array one{1};
    set.allreduce(one).get();
    return one[0];
}

}  // namespace

TEST_CASE("a failed set shrinks to a fresh one with its options, again and again, and leaving reports nothing") {
    Job job;
    ProcessSet set = job.world.duplicate({.lanes = 3});
    for (int round = 0; round < 3; ++round) {
        const ProcessSet unobserved = set.duplicate();
        if (job.is_last()) unobserved.abort("unwinding");
        if (job.is_last()) set.abort("enough");
        set = set.shrink().get();
        CHECK(set.members() == job.world.members());
        CHECK(set.lanes() == 3);
        CHECK(set.options().lanes == 3);
        CHECK(set.newcomers() == 0);
        CHECK(count_members(set) == job.size);
    }
    job.runtime.leave();
}

TEST_CASE("a shrink leaves out a rank that has left") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.rank == 0) return;
    check_error(error_of(job.world.barrier()), Errc::peer_lost, {"rank 0"});
    check_error(error_of(job.world.admit()), Errc::peer_lost, {"rank 0"});
    const ProcessSet rest = job.world.shrink().get();
    CHECK(rest.members().front() == 1);
    CHECK(count_members(rest) == job.size - 1);
    job.runtime.leave();
}

TEST_CASE("a shrink does not excuse a mismatch on another set") {
    Job job;
    SKIP_IF(job.size == 1);
    const ProcessSet other = job.world.duplicate();
    std::vector<int> data(job.rank == 0 ? 1 : 2);
    Future<> broadcast = other.broadcast(data);
    if (job.rank == 0) {
        broadcast.get();
    } else {
        check_error(error_of(std::move(broadcast)), Errc::mismatch);
    }
    (void)job.world.shrink().get();
    if (job.rank == 0) check_error(error_of([&] { job.runtime.leave(); }), Errc::mismatch);
}

TEST_CASE("a member that calls a collective while the others shrink is told, and can follow") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.is_last()) check_error(error_of(job.world.barrier()), Errc::mismatch, {"shrink on", "barrier on"});
    CHECK(count_members(job.world.shrink().get()) == job.size);
    job.runtime.leave();
}

TEST_CASE("a shrink that times out fails on every member, also on one that comes later") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.rank == 1) job.await_cue();
    const Error error = error_of(job.world.shrink({.timeout = job.rank == 0 ? 300ms : 0ms}));
    check_error(error, Errc::timeout, {"shrink on {0-", "timed out on rank 0"});
    if (job.rank == 0) job.cue(1);
    CHECK(count_members(job.world.shrink().get()) == job.size);
}

TEST_CASE("a shrink does not wait for a member that has dropped the set") {
    Job job;
    SKIP_IF(job.size == 1);
    std::optional<ProcessSet> set = job.world.duplicate();
    if (job.is_last()) {
        set.reset();
    } else {
        check_error(error_of(set->shrink()), Errc::peer_lost, {"dropped its last handle"});
    }
    job.world.barrier().get();
}

TEST_CASE("a new set that a member never takes fails on the others") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.is_last()) {
        (void)job.world.shrink();
    } else {
        check_error(error_of(job.world.shrink().get().barrier()), Errc::peer_lost, {"dropped its last handle"});
    }
    job.world.barrier().get();
}

TEST_CASE("admit gives all members where no replacement waits, and refuses to wait for one that cannot come") {
    Job job;
    const ProcessSet same = job.world.admit().get();
    CHECK(same.newcomers() == 0);
    CHECK_FALSE(same.failed());
    CHECK(count_members(same) == job.size);
    check_error(error_of(same.admit({.at_least = 1})), Errc::invalid_argument, {"at_least = 1", "--respawn"});
    check_error(error_of(job.world.admit({.at_least = -1})), Errc::invalid_argument);
}

TEST_CASE("admit notices that the members disagreed before it") {
    Job job;
    SKIP_IF(job.size == 1);
    std::array data{1};
    const auto both = [&] {
        job.world.broadcast(data, {.root = job.rank}).get();  // a root needs nobody, so it may succeed
        (void)job.world.admit().get();
    };
    check_error(error_of(both), Errc::mismatch, {"broadcast #0", "root is"});
}

TEST_CASE("an abort ends an admit that waits for a member") {
    Job job;
    SKIP_IF(job.size == 1);
    if (job.rank == 1) job.await_cue();
    Future<ProcessSet> admission = job.world.admit();
    if (job.rank == 0) {
        CHECK(job.runtime.flight_record().back().ends_with(": unfinished"));
        job.world.abort("enough");
        CHECK(job.world.failed());
    }
    check_error(error_of(std::move(admission)), Errc::aborted, {"enough"});
    if (job.rank == 0) job.cue(1);
    (void)job.world.shrink().get();
    CHECK(job.runtime.flight_record().back().starts_with("shrink"));
    CHECK(job.runtime.flight_record().back().ends_with(": finished"));
}

TEST_CASE("a shrink tells of a loss those members that wait in the set for a survivor") {
    Job job;
    SKIP_IF(job.size < 3);
    if (job.is_last()) return;
    std::array data{1};
    if (job.rank == 1) check_error(error_of(job.world.receive(data, 0)), Errc::peer_lost, {"left the job"});
    CHECK(count_members(job.world.shrink().get()) == job.size - 1);
    job.runtime.leave();
}
