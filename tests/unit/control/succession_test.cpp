// The rules of a take-over, one by one. The simulation runs them together.
#include <doctest/doctest.h>

#include <map>
#include <numeric>
#include <set>

#include "control/coordinator/coordinator.hpp"
#include "control/succession/follower.hpp"
#include "unit/control/checks.hpp"

using namespace tutti;
using namespace tutti::detail;
using namespace std::chrono_literals;

namespace {

constexpr auto liveness_limit = 8s;

Standbys standbys_of(int size) {
    Standbys standbys;
    for (int rank = 0; rank < size; ++rank) standbys.members.push_back({rank, "somewhere"});
    return standbys;
}

/// The standby of one rank of a job. The test plays its clients, and client r is rank r.
struct Successor {
    Successor(int job_size, int rank, int min_ranks = 0)
        : size(job_size), coordinator(size, 0, StandbyRole{rank, liveness_limit, min_ranks}) {}

    void send(int rank, Message message) {
        coordinator.receive(rank, std::move(message), now);
        collect();
    }

    void lose(int rank, RankLoss::Kind kind) {
        coordinator.lose({rank, "was lost", kind}, now);
        collect();
    }

    StateReport first_report() const { return std::get<StateReport>(Journal(size).report(liveness_limit).back()); }

    void report(int rank, StateReport state, const std::vector<Message>& unanswered = {}) {
        send(rank, Greeting{rank});
        send(rank, Heartbeat{.heard = now});
        for (const Message& message : unanswered) send(rank, message);
        send(rank, std::move(state));
    }

    void report(const Ranks& ranks) {
        for (const int rank : ranks) report(rank, first_report());
    }

    void vote(const Ranks& ranks) {
        for (const int rank : ranks) send(rank, AcceptView{all<ProposeView>(rank).back().view.epoch});
    }

    template <class Kind>
    std::vector<Kind> all(int rank) {
        std::vector<Kind> found;
        for (const Message& message : received[rank]) {
            if (const auto* one = std::get_if<Kind>(&message)) found.push_back(*one);
        }
        return found;
    }

    void collect() {
        for (const Delivery& delivery : coordinator.take_effects().deliveries) {
            for (const ClientId client : delivery.clients) received[client].push_back(delivery.message);
        }
    }

    int size;
    Coordinator coordinator;
    ControlTime now = 1h;
    std::map<ClientId, std::vector<Message>> received;
};

/// A follower whose links lead nowhere but to the test.
struct LoneFollower final : Follower::Driver {
    LoneFollower(int rank, int size, Follower::FirstCoordinator first)
        : follower(*this, {rank, size, liveness_limit, first}, now) {}

    void open_link(int rank, const std::string& /*address*/) override { links.insert(rank); }
    void close_link(int link) override { links.erase(link); }
    void send(int /*link*/, const Message& /*message*/) override {}
    void deliver(Message message) override { delivered.push_back(std::move(message)); }
    void tell_standby(const Gone& /*gone*/) override {}
    void tell_standby(RankLoss loss) override { losses.push_back(std::move(loss)); }

    void tick(int times) {
        while (times-- > 0) follower.on_tick(now += follower.tick_period());
    }

    ControlTime now = 1h;
    std::set<int> links;
    std::vector<Message> delivered;
    std::vector<RankLoss> losses;
    Follower follower;
};

}  // namespace

TEST_CASE("a successor tells nobody of a loss until a majority has voted") {
    Successor job(5, 1);
    job.lose(0, RankLoss::Kind::silent);
    job.report({4, 3, 2, 1});
    job.vote({1, 2});
    CHECK(job.all<Gone>(1).empty());
    job.vote({3});
    CHECK(job.all<Gone>(4).at(0).rank == 0);
    CHECK(job.all<CommitView>(4).size() == 1);
}

TEST_CASE("half of the ranks go on only if the lowest is among them, or the others have certainly ended") {
    Successor job(4, 2);
    bool goes_on = false;
    job.lose(1, RankLoss::Kind::silent);
    SUBCASE("rank 0 is silent") { job.lose(0, RankLoss::Kind::silent); }
    SUBCASE("rank 0 seems to have ended") { job.lose(0, RankLoss::Kind::vanished); }
    SUBCASE("rank 0 has ended") {
        job.lose(0, RankLoss::Kind::ended);
        goes_on = true;
    }
    job.report({2, 3});
    CHECK(job.all<ProposeView>(3).empty() != goes_on);
    if (!goes_on) CHECK(job.all<Refused>(3).at(0).fault.ranks == Ranks{0, 1});
}

TEST_CASE("a rank that has asked to leave gives no vote, since the old coordinator may have counted it out") {
    Successor job(3, 1);
    job.lose(0, RankLoss::Kind::silent);
    job.report(2, job.first_report());
    job.report(1, job.first_report(), {Leave{}});
    CHECK(job.all<LeaveAck>(1).size() == 1);
    CHECK(has(job.all<Refused>(2).at(0).fault.message, "no majority"));
}

TEST_CASE("a successor also needs a majority of a view that may have been committed") {
    Successor job(5, 2);
    job.lose(0, RankLoss::Kind::silent);
    job.lose(1, RankLoss::Kind::silent);
    StateReport voter = job.first_report();
    voter.accepted = {{1, {0, 1, 2}}};
    job.report({3, 4});
    job.report(2, voter);
    CHECK(has(job.all<Refused>(3).at(0).fault.message, "no majority"));
}

TEST_CASE("a shrink that one survivor has seen decided ends the same for the others") {
    Successor job(3, 1);
    job.lose(0, RankLoss::Kind::ended);
    StateReport witness = job.first_report();
    witness.outcomes = {{.successor = 7, .members = {0, 1, 2}}};
    job.report(1, job.first_report(), {Reconfigure{1, 7, {0, 1, 2}}});
    job.report(2, witness);
    job.vote({1, 2});
    CHECK(job.all<Reconfigured>(1).at(0).members == Ranks{0, 1, 2});
}

TEST_CASE("a rank that the old coordinator had put out is turned away, and its report is ignored") {
    Successor job(4, 1);
    job.lose(0, RankLoss::Kind::ended);
    StateReport current = job.first_report();
    current.committed = {2, {0, 1, 2}};
    job.report(3, job.first_report(), {Gone{.rank = 2, .reason = "gave no sign of life"}});
    for (const int rank : {2, 1}) job.report(rank, current, {Gone{.rank = 3, .reason = "gave no sign of life"}});
    job.vote({1, 2});
    CHECK(has(job.all<Refused>(3).at(0).fault.message, "out of the job"));
    CHECK(job.all<ProposeView>(2).at(0).view.epoch == 3);
    CHECK(job.all<CommitView>(2).size() == 1);
}

TEST_CASE("a coordinator that finds its connections closed after a long pause does not go on alone") {
    Successor job(4, 1);
    job.lose(0, RankLoss::Kind::ended);
    job.report({1, 2, 3});
    job.vote({1, 2, 3});
    bool goes_on = true;
    SUBCASE("at once") {}
    SUBCASE("after the liveness limit") {
        job.now += liveness_limit;
        goes_on = false;
    }
    for (const int rank : {2, 3}) job.coordinator.disconnect(rank, job.now);
    job.collect();
    CHECK(job.all<Refused>(1).empty() == goes_on);
    CHECK(job.all<Gone>(1).size() == (goes_on ? 3 : 1));
}

TEST_CASE("the ranks of a lost host are put out in two votes, however many they are") {
    Successor job(40, 1);
    Ranks ranks(39);
    std::iota(ranks.begin(), ranks.end(), 1);
    job.lose(0, RankLoss::Kind::ended);
    job.report(ranks);
    job.vote(ranks);
    job.now += liveness_limit;
    for (; ranks.size() > 25; ranks.pop_back()) job.coordinator.disconnect(ranks.back(), job.now);
    job.collect();
    job.vote(ranks);
    job.vote(ranks);
    CHECK(job.all<ProposeView>(1).size() == 3);
    CHECK(job.all<Gone>(1).size() == 15);
}

TEST_CASE("an admit that added nobody is remembered by its name alone, and ends the same for the others") {
    const Reconfigure request{.set = 1, .successor = 7, .members = {0, 1, 2}, .admits = true};
    Journal witness(3);
    witness.on_received(standbys_of(3), 1s);
    witness.on_sent(request, 1s);
    witness.on_received(Reconfigured{7, request.members}, 1s);
    const auto report = std::get<StateReport>(witness.report(liveness_limit).back());
    CHECK(report.outcomes.empty());

    Successor job(3, 1);
    job.lose(0, RankLoss::Kind::ended);
    job.report(1, job.first_report(), {request});
    job.report(2, report);
    job.vote({1, 2});
    CHECK(job.all<Reconfigured>(1).at(0).members == request.members);
}

TEST_CASE("a successor ends a job that has fewer ranks than the launcher asked for") {
    Successor job(4, 1, 3);
    job.lose(0, RankLoss::Kind::ended);
    job.report({1, 2, 3});
    job.vote({1, 2, 3});
    CHECK(job.all<Refused>(1).empty());
    job.coordinator.disconnect(3, job.now);
    job.collect();
    CHECK(has(job.all<Refused>(1).at(0).fault.message, "has lost ranks 0,3, which leaves fewer than --min-ranks 3"));
}

TEST_CASE("a standby refuses a report that names a rank which the job does not have") {
    Successor job(2, 1);
    StateReport report = job.first_report();
    report.committed.members = {0, 2};
    job.report(1, report);
    CHECK(job.all<Refused>(1).size() == 1);
}

TEST_CASE("a rank forgets the outcome of a call once every member is known to have it") {
    Journal journal(2);
    const auto outcomes = [&] { return std::get<StateReport>(Journal(journal).report(1s).back()).outcomes.size(); };
    journal.on_received(standbys_of(2), 1s);
    journal.on_received(Reconfigured{.successor = 7, .members = {0, 1}}, 1s);
    journal.on_heartbeat({.sent = 50s, .heard = 2s, .stable = 49s});
    journal.on_heartbeat({.sent = 51s, .heard = 3s, .stable = 50s});
    CHECK(outcomes() == 1);
    journal.on_heartbeat({.sent = 52s, .heard = 4s, .stable = 51s});
    CHECK(outcomes() == 0);
}

TEST_CASE("the ranks of a silent host are all given up within one and a half liveness limits") {
    constexpr int host = 100;
    LoneFollower rank(host, 2 * host, Follower::FirstCoordinator::in_rank_zero);
    rank.follower.on_message(Follower::first_coordinator, standbys_of(2 * host), rank.now);
    rank.tick(heartbeats_per_liveness);
    CHECK(rank.losses.empty());
    rank.tick(heartbeats_per_liveness / 2);
    CHECK(std::ranges::count_if(rank.losses, [](const RankLoss& loss) { return loss.rank < host; }) == host);
}

TEST_CASE("a rank that has been out of touch does not trust that the others have ended") {
    LoneFollower rank(1, 2, Follower::FirstCoordinator::in_rank_zero);
    rank.follower.on_message(Follower::first_coordinator, standbys_of(2), rank.now);
    auto expected = RankLoss::Kind::ended;
    const auto hear = [&](ControlTime since_all_were_reached) {
        rank.now += liveness_limit;
        rank.follower.on_message(Follower::first_coordinator, Heartbeat{5h, rank.now, 5h - since_all_were_reached},
                                 rank.now);
    };
    SUBCASE("in touch") { hear(1s); }
    SUBCASE("in touch with a coordinator that others do not reach") {
        hear(liveness_limit);
        expected = RankLoss::Kind::vanished;
    }
    SUBCASE("paused") {
        rank.now += liveness_limit;
        expected = RankLoss::Kind::vanished;
    }
    rank.follower.on_closed(Follower::first_coordinator, {}, false, rank.now);
    rank.follower.on_closed(0, {}, true, rank.now);
    CHECK(rank.losses.at(0).kind == expected);
    CHECK(rank.links == std::set{1});
}

TEST_CASE("a paused launcher on the same host is waited for, until a call that needs it is given up") {
    LoneFollower rank(0, 2, Follower::FirstCoordinator::in_parent);
    rank.follower.send(Reconfigure{.set = 1, .successor = 7, .members = {0, 1}, .admits = true});
    rank.tick(10 * heartbeats_per_liveness);
    CHECK(rank.delivered.empty());
    rank.follower.send(Withdraw{7, {Errc::timeout, "has waited too long"}});
    rank.tick(1);
    CHECK(has(std::get<Refused>(rank.delivered.at(0)).fault.message, "no sign of life"));
}
