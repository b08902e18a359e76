// Messages that nobody receives. It takes exactly two ranks, and rank 0 sends.
#include <array>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr std::array stray{1, 2, 3};
constexpr std::string_view stray_text = "from rank 0 to rank 1 with tag -7 on {0-1} was never received";

void send_stray(const ProcessSet& set) {
    if (set.rank() == 0) set.send(stray, 1, {.tag = -7}).get();
}

/// Rank 1 finds the message, and rank 0 finds nothing.
void check_leaving(Job& job, std::string_view text = stray_text) {
    if (job.rank == 0) return job.runtime.leave();
    const Error error = error_of([&] { job.runtime.leave(); });
    check_error(error, Errc::mismatch, {text});
    CHECK(error.ranks() == std::vector{1});
}

}  // namespace

TEST_CASE("leaving throws for a message that nobody received, whichever rank leaves first") {
    for (const int first : {0, 1}) {
        Job job;
        send_stray(job.world);
        if (first == 1) job.world.barrier().get();
        if (job.rank != first) job.await_cue();
        check_leaving(job);
        if (job.rank == first) job.cue(1 - first);
    }
}

TEST_CASE("a message that races its receiver's leaving is reported on one of the ranks") {
    for (int turn = 0; turn < 10; ++turn) {
        bool is_reported = false;
        try {
            Job job;
            job.world.barrier().get();
            send_stray(job.world);
            job.runtime.leave();
        } catch (const Error& error) {
            is_reported = true;
            if (error.code() != Errc::peer_lost) check_error(error, Errc::mismatch, {stray_text});
        }
        CHECK(Job().world.any(is_reported).get());
    }
}

TEST_CASE("one message that was not received is found among many that were, and an empty one too") {
    Job job;
    std::array<int, 3> room{};
    for (int tag = 0; tag < 1000; ++tag) {
        if (job.rank == 0 && tag == 10) job.world.send(std::span<const int>(), 1, {.tag = -7}).get();
        (job.rank == 0 ? job.world.send(stray, 1, {.tag = tag}) : job.world.receive(room, 0, {.tag = tag})).get();
    }
    check_leaving(job);
}

TEST_CASE("a message to oneself must be received too") {
    Job job;
    job.world.subset({job.rank}).send(stray, 0, {.tag = 4}).get();
    const std::string me = std::to_string(job.rank);
    check_error(error_of([&] { job.runtime.leave(); }), Errc::mismatch,
                {"from rank " + me + " to rank " + me + " with tag 4 on {" + me + "} was never received"});
}

TEST_CASE("a message on a set that was dropped, before or after it came, is reported however many sets follow") {
    for (const bool is_dropped_first : {false, true}) {
        Job job;
        std::optional<ProcessSet> set = job.world.duplicate();
        if (is_dropped_first && job.rank == 1) set.reset();
        job.world.barrier().get();
        if (set) send_stray(*set);
        job.world.barrier().get();
        set.reset();
        for (int turn = 0; turn < 1500; ++turn) (void)job.world.duplicate();
        check_leaving(job);
    }
}

TEST_CASE("a message on a set that its receiver never made is reported") {
    Job job;
    if (job.rank == 0) send_stray(job.world.duplicate());
    job.world.barrier().get();
    check_leaving(job, "with tag -7 on a set that rank 1 has not made");
}

TEST_CASE("a message on a set that has failed is no second error") {
    for (const bool is_dropped : {false, true}) {
        Job job;
        std::optional<ProcessSet> set = job.world.duplicate();
        send_stray(*set);
        job.world.barrier().get();
        set->abort("enough");
        if (is_dropped) set.reset();
        job.world.barrier().get();
        CHECK_NOTHROW(job.runtime.leave());
    }
}

TEST_CASE("a shrink excuses the messages on the sets that came before it, and no others") {
    for (const bool sends_again : {false, true}) {
        Job job;
        const ProcessSet healthy = job.world.duplicate();
        if (job.rank == 0) healthy.send(stray, 1, {.tag = 1}).get();
        job.world.abort("unwinding");
        const ProcessSet fresh = job.world.shrink().get();
        if (sends_again) send_stray(fresh);
        fresh.barrier().get();
        if (sends_again) check_leaving(job);
        CHECK_NOTHROW(job.runtime.leave());
    }
}

TEST_CASE("run ends with 1 on the rank that finds the message") {
    static int rank = -1;
    const auto body = [](ProcessSet world) -> Task<> {
        rank = world.rank();
        send_stray(world);
        co_await world.barrier();
    };
    const int status = run(body);
    CHECK(status == rank);
}
