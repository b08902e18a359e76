#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

TEST_CASE("a time-out says what each absent rank is doing instead") {
    Job job;
    SKIP_IF(job.size < 3);
    job.world.barrier({.name = "start"}).get();
    const ProcessSet pair = job.world.subset({1, 2});
    if (job.rank == 1) {
        pair.barrier({.name = "elsewhere"}).get();
    } else if (job.rank == 2) {
        job.await_cue();
        pair.barrier({.name = "elsewhere"}).get();
    }
    const Error error = error_of(job.world.barrier({.timeout = job.rank == 0 ? 2s : 0s}));
    check_error(error, Errc::timeout,
                {"waiting for ranks 1-2; rank 1 is in barrier #0 \"elsewhere\" on {1-2} (diagnosis_test.cpp:",
                 "rank 2 is in the program's own code, after barrier #0 \"start\""});
    if (job.rank == 0) job.cue(2);
}

TEST_CASE("a receive that times out shows a sender that used another tag") {
    Job job;
    SKIP_IF(job.size == 1);
    std::array data{1};
    if (job.rank == 1) job.world.send(data, 0, {.tag = 8}).get();
    if (job.rank == 0) {
        check_error(error_of(job.world.receive(data, 1, {.tag = 7, .timeout = 2s})), Errc::timeout,
                    {"waiting for rank 1, which is in the program's own code, after send to rank 0 with tag 8"});
        job.cue(1);
    }
    if (job.rank == 1) job.await_cue();
}

TEST_CASE("the flight record has the last operations of all sets in order, with their states") {
    Job job;
    const ProcessSet own = job.world.subset({job.rank});
    std::vector<float> data(300);
    for (int step = 0; step < 1000; ++step) job.world.allreduce(data, {.name = "bias"}).get();
    job.world.duplicate().barrier().get();
    Future<> receive = own.receive(data, 0, {.tag = 5});

    std::vector<std::string> lines = job.runtime.flight_record();
    REQUIRE(lines.size() == 3);
    CHECK(lines[0].starts_with("allreduce #999 \"bias\" on {0"));
    CHECK(lines[0].ends_with(", 300 float32: finished, like the 253 before it"));
    CHECK(lines[1].starts_with("barrier #0"));
    CHECK(lines[2].find("with tag 5") != std::string::npos);
    CHECK(lines[2].ends_with(": unfinished"));

    own.abort("enough");
    check_error(error_of(std::move(receive)), Errc::aborted);
    check_error(error_of(own.allreduce(data)), Errc::aborted);
    job.runtime.leave();
    lines = job.runtime.flight_record();
    REQUIRE(lines.size() == 4);
    CHECK(lines[2].ends_with(": failed"));
    CHECK(lines[3].starts_with("allreduce #0"));
    CHECK(lines[3].ends_with(", 300 float32: failed"));
}

TEST_CASE("a message does not wait for a member that has dropped the set, but gets what that had sent") {
    Job job;
    std::optional<ProcessSet> set = job.world.duplicate();
    std::array data{job.rank};
    if (job.is_last()) {
        set->send(data, 0).get();
        set.reset();
        job.cue(0);
    } else if (job.rank == 0) {
        job.await_cue();
        set->receive(data, job.size - 1).get();
        CHECK(data[0] == job.size - 1);
        const Error error = error_of(set->receive(data, job.size - 1));
        check_error(error, Errc::peer_lost, {"receive from rank", "dropped its last handle"});
    }
    job.world.barrier().get();
}
