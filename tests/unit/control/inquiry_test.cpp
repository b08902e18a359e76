#include "unit/control/simulated_job.hpp"

using namespace tutti;
using namespace tutti::detail;

namespace {

constexpr SetId set = 7;

/// A job of three ranks, each of which has called allreduce on the set of all with the given counts.
class Calls : public SimulatedJob {
public:
    explicit Calls(std::vector<std::vector<int>> counts) : SimulatedJob(3), counts_(std::move(counts)) { start(); }

    SetRecord record(int rank) const {
        SetRecord record{set, everyone()};
        std::uint64_t digest = 0;
        for (const int count : counts_[rank]) {
            digest = digest * 1000 + count;
            record.calls.push_back({record.begun++, digest, "allreduce", "", {{"count", std::to_string(count)}}});
        }
        return record;
    }

    void wait(int rank, std::uint64_t sequence) { send(rank, Waiting{set, everyone(), sequence}); }
    void leave(int rank) { send(rank, Leave{{record(rank)}}); }

    /// Each of `ranks` answers the next inquiry that it got.
    void answer(const Ranks& ranks) {
        for (const int rank : ranks) {
            const auto inquire = take<Inquire>(rank);
            SetRecord known = record(rank);
            std::erase_if(known.calls, [&](const CallRecord& call) {
                return inquire.history ? call.sequence > inquire.sequence : call.sequence != inquire.sequence;
            });
            send(rank, Answer{inquire.inquiry, known});
        }
    }

private:
    std::vector<std::vector<int>> counts_;
};

}  // namespace

TEST_CASE("ranks that wait for the same call share one inquiry, and learn who is absent") {
    Calls job({{1, 2}, {1}, {1, 2}});
    job.wait(0, 1);
    job.wait(2, 1);
    job.answer({0, 1, 2});
    for (const int rank : {0, 2}) {
        const auto absent = job.take<Absent>(rank);
        CHECK(absent.set == set);
        CHECK(absent.sequence == 1);
        CHECK(absent.ranks == Ranks{1});
    }
    CHECK(job.is_quiet());
    CHECK(job.suspects().empty());
}

TEST_CASE("a member that does not answer soon is absent") {
    Calls job({{1}, {1}, {1}});
    job.wait(0, 0);
    job.answer({0, 1});
    job.run_for(350ms);
    CHECK(job.take<Absent>(0).ranks == Ranks{2});
}

TEST_CASE("a member that is lost during an inquiry is not waited for") {
    Calls job({{1}, {1}, {1}});
    job.wait(0, 0);
    job.answer({0, 1});
    job.disconnect(2);
    job.take<Gone>(0);
    CHECK(job.take<Absent>(0).ranks == Ranks{2});
}

TEST_CASE("differing digests are traced to the earliest call that differs") {
    Calls job({{1, 2, 3}, {1, 9, 3}, {1, 2, 3}});
    job.wait(0, 2);
    job.answer({0, 1, 2});
    job.answer({0, 1, 2});
    for (const int rank : job.everyone()) {
        const auto failed = job.take<SetFailed>(rank);
        CHECK(failed.horizon == 1);
        CHECK(failed.fault.code == Errc::mismatch);
        CHECK(failed.fault.message == "allreduce #1 on {0-2}: count is 2 on ranks 0,2 but 9 on rank 1");
    }
    CHECK(job.suspects() == Ranks{1});
    job.wait(2, 2);
    CHECK(job.is_quiet());
}

TEST_CASE("a silent member does not hold up the report of a mismatch") {
    Calls job({{1}, {2}, {1}});
    job.wait(0, 0);
    job.answer({0, 1});
    job.answer({0, 1});
    job.run_for(350ms);
    CHECK(job.take<SetFailed>(0).fault.ranks == Ranks{1});
}

TEST_CASE("a member that always answers late is still caught") {
    Calls job({{1}, {1}, {2}});
    job.wait(0, 0);
    job.answer({0, 1});
    job.run_for(1s);
    job.take<Absent>(0);
    SUBCASE("before the next inquiry") {}
    SUBCASE("after the next inquiry") {
        job.wait(0, 0);
        job.answer({0, 1});
        job.run_for(1s);
        job.take<Absent>(0);
    }
    job.answer({2});
    job.answer({0, 1});
    job.run_for(350ms);
    CHECK(job.take<SetFailed>(0).fault.ranks == Ranks{2});
}

TEST_CASE("a member that has left answers through its last record") {
    Calls job({{1}, {1}, {2}});
    SUBCASE("it left before the inquiry") {
        job.leave(2);
        job.drop_messages();
        job.wait(0, 0);
        job.answer({0, 1});
        job.answer({0, 1});
    }
    SUBCASE("it left in place of answering") {
        job.wait(0, 0);
        job.answer({0, 1});
        job.leave(2);
        job.answer({0, 1});
        job.take<Gone>(0);
    }
    CHECK(job.take<SetFailed>(0).fault.ranks == Ranks{2});
}

TEST_CASE("a leaver that disagrees with an earlier one hears so before its farewell") {
    Calls job({{1, 2, 3}, {1, 9}, {1}});
    job.leave(0);
    job.drop_messages();
    job.leave(1);
    CHECK(job.take<SetFailed>(1).horizon == 1);
    job.take<LeaveAck>(1);
    CHECK(job.take<SetFailed>(2).horizon == 1);
    job.take<Gone>(2);
    CHECK(job.is_quiet());
}

TEST_CASE("leavers are not told of a mismatch") {
    SUBCASE("when they agree as far as each got") {
        Calls job({{1, 2}, {1, 2}, {1}});
        for (const int rank : {0, 1, 2}) job.leave(rank);
        CHECK_FALSE(job.coordinator().root_causes().first_fault());
    }
    SUBCASE("on a set that has failed already") {
        Calls job({{1}, {2}, {3}});
        job.send(0, SetFailed{set, job.everyone(), 1, {Errc::aborted}});
        job.leave(0);
        job.drop_messages();
        job.leave(1);
        job.take<LeaveAck>(1);
    }
}
