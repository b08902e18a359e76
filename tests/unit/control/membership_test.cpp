#include "unit/control/simulated_job.hpp"

using namespace tutti;
using namespace tutti::detail;

TEST_CASE("each round of start-up is answered once all ranks have offered") {
    SimulatedJob job(2);
    job.join(1, 1);
    CHECK(job.is_quiet());
    job.join(0, 0);
    for (const int rank : {0, 1}) CHECK(job.take<Offers>(rank).offers == std::vector<std::string>{"0", "1"});

    job.send(0, Offer{"a"});
    CHECK(job.is_quiet());
    job.send(1, Offer{""});
    for (const int rank : {0, 1}) CHECK(job.take<Offers>(rank).offers == std::vector<std::string>{"a", ""});
}

TEST_CASE("a stranger is turned away, and the job goes on") {
    SimulatedJob job(2);
    job.join(0, 0);
    SUBCASE("wrong size") { job.send(9, Join{1, 3, 1s, 1s}); }
    SUBCASE("rank too high") { job.join(9, 2); }
    SUBCASE("negative rank") { job.join(9, -1); }
    SUBCASE("no Join") { job.send(9, Leave{}); }
    SUBCASE("duplicate") {
        job.join(9, 0);
        job.run_for(1s);
    }
    CHECK(job.take<Refused>(9).fault.code == Errc::invalid_argument);
    job.join(9, 1);
    job.disconnect(9);
    CHECK(job.is_quiet());

    job.join(1, 1);
    for (const int rank : {0, 1}) job.take<Offers>(rank);
    CHECK(job.suspects().empty());
}

TEST_CASE("a rank that goes before the start fails those that wait and those that come later") {
    SimulatedJob job(4);
    SUBCASE("its process ends before any rank has joined") {
        job.end_process(2, "exited with status 3");
        job.join(0, 0);
    }
    SUBCASE("its process ends") {
        job.join(0, 0);
        job.end_process(2, "exited with status 3");
    }
    SUBCASE("its connection drops") {
        job.join(0, 0);
        job.join(2, 2);
        job.disconnect(2);
    }
    job.disconnect(0);
    job.end_process(0, "exited with status 1");
    job.join(1, 1);
    for (const int rank : {0, 1}) {
        const Fault fault = job.take<Refused>(rank).fault;
        CHECK(fault.code == Errc::peer_lost);
        CHECK(fault.ranks == Ranks{2});
        CHECK(has(fault.message, "rank 2 "));
    }
    CHECK(job.suspects() == Ranks{2, 0});
}

TEST_CASE("the start-up timeout names the ranks that never came") {
    SimulatedJob job(4);
    job.join(1, 1);
    job.run_for(SimulatedJob::startup_timeout - 1s);
    CHECK(job.is_quiet());
    job.run_for(2s);
    job.join(3, 3);
    for (const int rank : {1, 3}) {
        const Fault fault = job.take<Refused>(rank).fault;
        CHECK(fault.code == Errc::timeout);
        CHECK(fault.ranks == Ranks{0, 2, 3});
        CHECK(has(fault.message, "ranks 0,2-3 did not join within 5 min"));
    }
}

TEST_CASE("a rank needs no heartbeat while it waits for offers, or soon after them") {
    SimulatedJob job(2);
    job.join(0, 0);
    job.join(1, 1);
    job.send(0, Heartbeat{});
    job.send(0, Offer{});
    job.run_for(4 * SimulatedJob::liveness);
    job.send(1, Offer{});
    job.run_for(4 * SimulatedJob::liveness);
    CHECK(job.silent().empty());
    job.run_for(SimulatedJob::startup_timeout, {0});
    CHECK(job.silent() == Ranks{1});
}

TEST_CASE("a rank that freezes after the last round of start-up is lost as soon as any other") {
    SimulatedJob job(2);
    job.start();
    for (const int rank : {0, 1}) job.send(rank, Offer{.is_last = true});
    job.run_for(2 * SimulatedJob::liveness, {0});
    CHECK(job.silent() == Ranks{1});
}

TEST_CASE("a later round of start-up times out too") {
    SimulatedJob job(2);
    job.start();
    job.send(0, Offer{});
    job.run_for(SimulatedJob::startup_timeout + 1s, {0, 1});
    CHECK(job.take<Refused>(0).fault.ranks == Ranks{1});
}

TEST_CASE("the others hear once, and at once, of a lost rank") {
    SimulatedJob job(3);
    job.start();
    SUBCASE("its connection ends first") { job.disconnect(1); }
    SUBCASE("its process ends first") {
        job.end_process(1, "was killed");
        CHECK(has(job.take<Refused>(1).fault.message, "rank 1 was killed"));
    }
    SUBCASE("it names a rank that does not exist") {
        job.send(1, Waiting{1, {0, 3}, 0});
        job.take<Refused>(1);
    }
    SUBCASE("it sends what only the coordinator may") {
        job.send(1, LeaveAck{});
        job.take<Refused>(1);
    }
    for (const int rank : {0, 2}) {
        const auto gone = job.take<Gone>(rank);
        CHECK(gone.rank == 1);
        CHECK_FALSE(gone.left);
    }
    job.disconnect(1);
    job.end_process(1, "was killed");
    CHECK(job.is_quiet());
}

TEST_CASE("the others hear how far a leaver got") {
    SimulatedJob job(2);
    job.start();
    job.send(1, Leave{{{.set = 7, .members = {0, 1}, .begun = 5}}});
    const auto gone = job.take<Gone>(0);
    CHECK(gone.left);
    CHECK(gone.begun == decltype(gone.begun){{7, 5}});
    job.take<LeaveAck>(1);
    job.disconnect(1);
    job.end_process(1, "exited with status 0");
    CHECK(job.is_quiet());
}

TEST_CASE("a silent rank is lost after its liveness, and one that beats is not") {
    SimulatedJob job(2);
    job.start();
    job.run_for(SimulatedJob::liveness - 1s, {0});
    CHECK(job.is_quiet());
    job.run_for(2s, {0});
    CHECK(job.take<Refused>(1).fault.code == Errc::peer_lost);
    CHECK(job.take<Gone>(0).reason == "gave no sign of life for 30 s");
    job.run_for(10min, {0, 1});
    CHECK(job.silent() == Ranks{1});
    CHECK(job.is_quiet());
}

TEST_CASE("a pause of the whole job kills nobody") {
    SimulatedJob job(2);
    job.join(0, 0);
    job.pause_for(10h);
    job.run_for(1s);
    job.join(1, 1);
    for (const int rank : {0, 1}) job.take<Offers>(rank);
    job.run_for(1s, {0, 1});
    job.pause_for(10h);
    job.run_for(SimulatedJob::liveness / 2);
    CHECK(job.is_quiet());
}

TEST_CASE("a rank joins the next generation while the others are still in the last") {
    SimulatedJob job(2);
    job.start();
    SUBCASE("after leaving") {
        job.send(0, Leave{});
        job.join(10, 0);
    }
    SUBCASE("before its old connection is seen to end") {
        job.join(10, 0);
        job.run_for(100ms);
        job.disconnect(0);
    }
    CHECK(job.take<Gone>(1).rank == 0);
    job.drop_messages();
    job.disconnect(0);
    job.send(1, Leave{});
    job.take<LeaveAck>(1);
    CHECK(job.is_quiet());

    job.join(11, 1);
    job.disconnect(1);
    for (const int client : {10, 11}) CHECK(job.take<Offers>(client).offers == std::vector<std::string>{"10", "11"});
    CHECK(job.is_quiet());
}

TEST_CASE("a rank whose process has ended fails the next generation") {
    SimulatedJob job(2);
    job.start();
    job.send(0, Leave{});
    job.join(10, 0);
    job.send(1, Leave{});
    job.end_process(1, "exited with status 0");
    CHECK(job.take<Refused>(10).fault.message == "the job cannot start: rank 1 exited with status 0");
}

TEST_CASE("nothing is kept running once every rank is gone") {
    SimulatedJob job(2);
    CHECK_FALSE(job.coordinator().tick_interval());
    job.start();
    CHECK(job.coordinator().tick_interval() >= 100ms);
    job.send(0, Leave{});
    job.disconnect(1);
    CHECK_FALSE(job.coordinator().tick_interval());
}

TEST_CASE("a failure reaches the other members once, and again with a lower horizon") {
    SimulatedJob job(4);
    job.start();
    const auto failed = [](std::uint64_t horizon) {
        return SetFailed{7, {0, 1, 3}, horizon, {Errc::aborted, "first", {1}}};
    };
    job.send(1, failed(5));
    for (const int rank : {0, 3}) CHECK(job.take<SetFailed>(rank).horizon == 5);
    job.send(0, failed(5));
    job.send(0, failed(6));
    CHECK(job.is_quiet());
    job.send(3, failed(4));
    for (const int rank : {0, 1}) CHECK(job.take<SetFailed>(rank).horizon == 4);
    CHECK(job.is_quiet());
    CHECK(job.coordinator().root_causes().first_fault().value_or(Fault{}).message == "first");
}

TEST_CASE("a cause is a suspect before its victims") {
    SimulatedJob job(3);
    job.start();
    SUBCASE("it reported a failure") { job.send(2, SetFailed{7, {0, 1, 2}, 0, {Errc::invalid_argument}}); }
    SUBCASE("it left") { job.send(2, Leave{}); }
    SUBCASE("it was lost") { job.disconnect(2); }
    SUBCASE("it died, and a victim knew first") {}
    job.send(0, SetFailed{7, {0, 1, 2}, 0, {Errc::peer_lost, "", {2}}});
    job.send(1, Leave{});
    job.send(0, Leave{});
    for (const int rank : {0, 1, 2}) job.end_process(rank, "exited with status 1");
    CHECK(job.suspects() == Ranks{2, 1, 0});
}

TEST_CASE("leaving an earlier generation makes no suspect") {
    SimulatedJob job(2);
    job.start();
    for (const int rank : {0, 1}) job.send(rank, Leave{});
    for (const int rank : {0, 1}) job.join(10 + rank, rank);
    for (const int rank : {1, 0}) job.send(10 + rank, Leave{});
    CHECK(job.suspects() == Ranks{1, 0});
}
