// Which error, if any, a rank's going is put down to.
#include "unit/control/simulated_job.hpp"

namespace tutti::detail {

namespace {

void report(SimulatedJob& job, int rank, SetId set, Errc code, const std::string& message) {
    job.send(rank, SetFailed{set, job.everyone(), 0, {code, message, {rank}}});
}

std::string error_behind(const SimulatedJob& job, int rank) {
    const auto& fault = job.coordinator().root_causes().history(rank).fault;
    return fault ? fault->message : "none";
}

}  // namespace

TEST_CASE("a fault is forgotten for the ranks that stay in the job long after it") {
    SimulatedJob job(3);
    job.start();
    report(job, 0, 7, Errc::invalid_argument, "old");
    job.send(2, Leave{});
    job.end_process(2, "exited with status 1");
    job.run_for(RootCauseTracker::memory + 1s, {0, 1});
    for (const int rank : {1, 0}) job.end_process(rank, "exited with status 1");
    CHECK(error_behind(job, 2) == "old");
    CHECK(error_behind(job, 1) == "none");
    CHECK(job.suspects() == Ranks{2, 1, 0});
}

TEST_CASE("a rank's exception says more than the abort that it caused") {
    SimulatedJob job(2);
    job.start();
    report(job, 0, 7, Errc::aborted, "on the way out");
    job.send(0, Leave{.exception = "the cause"});
    job.send(1, Leave{});
    CHECK(error_behind(job, 0) == "the cause");
    CHECK(error_behind(job, 1) == "on the way out");
}

TEST_CASE("a fault is not why a rank fails long after it has left") {
    SimulatedJob job(2);
    job.start();
    report(job, 0, 7, Errc::invalid_argument, "old");
    for (const int rank : {0, 1}) job.send(rank, Leave{});
    job.pause_for(RootCauseTracker::memory + 1s);
    job.end_process(0, "exited with status 1");
    CHECK(error_behind(job, 0) == "none");
}

TEST_CASE("a fault stays the cause of those that may follow from it") {
    SimulatedJob job(3);
    job.start();
    report(job, 0, 7, Errc::timeout, "caught");
    report(job, 1, 8, Errc::invalid_argument, "cause");
    report(job, 1, 9, Errc::aborted, "unwinding");
    job.send(1, Leave{});
    report(job, 2, 10, Errc::mismatch, "after its going");
    job.send(2, Leave{});
    CHECK(error_behind(job, 1) == "cause");
    CHECK(error_behind(job, 2) == "cause");
}

TEST_CASE("a shrink that drops nobody keeps the cause") {
    SimulatedJob job(2);
    job.start();
    report(job, 1, 7, Errc::aborted, "cause");
    for (const int rank : {0, 1}) job.send(rank, Reconfigure{.set = 7, .successor = 8, .members = job.everyone()});
    job.send(0, Leave{});
    CHECK(error_behind(job, 0) == "cause");
}

TEST_CASE("a shrink ends the trouble before it") {
    SimulatedJob job(3);
    job.start();
    report(job, 2, 7, Errc::aborted, "old");
    job.send(2, Leave{});
    for (const int rank : {0, 1}) job.send(rank, Reconfigure{.set = 7, .successor = 8, .members = job.everyone()});
    job.send(0, Leave{});
    CHECK(error_behind(job, 0) == "none");
    CHECK(job.coordinator().root_causes().history(2).was_left_out);
    CHECK_FALSE(job.coordinator().root_causes().history(0).was_left_out);
}

}  // namespace tutti::detail
