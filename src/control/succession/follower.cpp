#include "control/succession/follower.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace tutti::detail {

namespace {

// Standbys are tried as soon as the leader misses a heartbeat, and more of them with each tick. So the time limits of a
// lost host's ranks run side by side, and not one after another.
constexpr int heartbeats_until_doubt = 2;
constexpr std::size_t search_growth = 16;

// A process that is ending may still accept a connection, and reset it. Only a refusal shows that it has gone.
constexpr int most_reopenings = 3;

}  // namespace

Fault silent_coordinator(bool is_in_rank_zero) {
    if (is_in_rank_zero) return {Errc::peer_lost, "rank 0 gave no sign of life within TUTTI_LIVENESS", {0}};
    return {Errc::peer_lost, "the coordinator is gone: `tutti run` gave no sign of life within TUTTI_LIVENESS"};
}

Follower::Follower(Driver& driver, const Setup& setup, ControlTime now)
    : driver_(driver), setup_(setup), journal_(setup.size), now_(now), lease_end_(now + setup.liveness) {}

void Follower::send(const Message& message) {
    if (has_ended_) return;
    journal_.on_sent(message, now_);
    if (leader_) driver_.send(*leader_, message);
}

void Follower::on_message(int link, Message message, ControlTime now) {
    now_ = now;
    if (!links_.contains(link)) return;
    if (is_last_message(message)) return end(std::move(message));
    links_[link].unanswered = 0;
    if (const auto* heartbeat = std::get_if<Heartbeat>(&message)) {
        take_heartbeat(link, *heartbeat);
    } else if (link == leader_) {
        take(std::move(message));
    }
    search();
}

void Follower::take_heartbeat(int link, const Heartbeat& heartbeat) {
    links_[link].heard = heartbeat.sent;
    if (!std::exchange(links_[link].has_answered, true)) beat(link);  // shows the other end that it has been heard
    if (link != coordinator()) return;
    // Members that the coordinator has not reached lately may be about to replace it, and to put this rank out.
    lease_end_ = std::max(lease_end_, heartbeat.heard - (heartbeat.sent - heartbeat.stable) + setup_.liveness);
    journal_.on_heartbeat(heartbeat);
}

void Follower::take(Message message) {
    journal_.on_received(message, now_);
    if (const auto* proposal = std::get_if<ProposeView>(&message)) return send(AcceptView{proposal->view.epoch});
    if (std::holds_alternative<Standbys>(message) || std::holds_alternative<FinalRecord>(message)) return;
    if (std::holds_alternative<CommitView>(message)) {
        if (!std::exchange(is_in_office_, true) && leader_) beat(*leader_);  // to renew the lease
        return;
    }
    if (const auto* gone = std::get_if<Gone>(&message)) driver_.tell_standby(*gone);
    driver_.deliver(std::move(message));
}

void Follower::on_closed(int link, const Fault& cause, bool is_refused, ControlTime now) {
    now_ = now;
    if (!links_.contains(link)) return;
    if (link == leader_) {
        lose_leader(cause);
    } else if (is_refused) {
        give_up(RankLoss::of_connection(link, now < lease_end_));
    } else {
        if (link == setup_.rank && !cause.message.empty()) own_link_problem_ = cause.message;
        driver_.close_link(link);
        Link& closed = links_[link];
        closed.is_open = closed.has_answered = false;
        if (++closed.reopened <= most_reopenings) open(link);
    }
    search();
}

void Follower::on_tick(ControlTime now) {
    now_ = now;
    std::vector<int> silent;
    const bool is_patient = setup_.first == FirstCoordinator::in_parent && !journal_.has_withdrawn_call();
    for (auto& [number, link] : links_) {
        link.unanswered = std::min(link.unanswered, heartbeats_per_liveness) + 1;
        link.reopened = 0;
        if (link.unanswered > heartbeats_per_liveness && !is_patient) {
            silent.push_back(number);
        } else if (link.is_open) {
            beat(number);
        } else {
            open(number);
        }
    }
    for (const int link : silent) on_silence(link);
    search_width_ = doubts_leader() ? std::min(search_growth * search_width_, journal_.members().size() + 1) : 1;
    search();
}

void Follower::beat(int link) { driver_.send(link, Heartbeat{now_, links_[link].heard}); }

void Follower::open(int rank) {
    links_[rank].is_open = true;
    driver_.open_link(rank, journal_.members().at(rank));
    driver_.send(rank, Greeting{setup_.rank});
    beat(rank);
}

void Follower::close(int link) {
    if (links_.erase(link) > 0) driver_.close_link(link);
}

void Follower::on_silence(int link) {
    const std::optional<int> rank = link == leader_ ? rank_of_leader() : link;
    if (link == leader_) lose_leader(silent_coordinator(setup_.first == FirstCoordinator::in_rank_zero));
    if (rank && !has_ended_) give_up(RankLoss::of_silence(*rank, setup_.liveness));
}

void Follower::give_up(RankLoss loss) {
    close(loss.rank);
    given_up_.insert(loss.rank);
    driver_.tell_standby(std::move(loss));
}

void Follower::lose_leader(const Fault& cause) {
    if (leader_) close(*std::exchange(leader_, {}));
    is_in_office_ = false;
    if (journal_.members().empty()) end(Refused{cause});
}

bool Follower::doubts_leader() const { return !leader_ || links_.at(*leader_).unanswered >= heartbeats_until_doubt; }

std::optional<int> Follower::rank_of_leader() const {
    if (leader_ != first_coordinator) return leader_;
    return setup_.first == FirstCoordinator::in_rank_zero ? std::optional(0) : std::nullopt;
}

bool Follower::is_candidate(int rank) const { return !given_up_.contains(rank) && rank != rank_of_leader(); }

/// The standbys that may succeed the leader, up to the first that answers or is this rank's own.
std::set<int> Follower::first_candidates() const {
    std::set<int> candidates;
    for (const auto& [rank, address] : journal_.members()) {
        if (!is_candidate(rank)) continue;
        candidates.insert(rank);
        const bool answers = links_.contains(rank) && links_.at(rank).has_answered;
        if (answers || rank == setup_.rank || candidates.size() == search_width_) break;
    }
    return candidates;
}

/// A rank that is taking over, or is likely to, watches all members: it has to find out which will never report.
std::set<int> Follower::choose_links() const {
    std::set<int> chosen = doubts_leader() ? first_candidates() : std::set<int>();
    const auto is_late_or_own = [&](int rank) {
        return rank == setup_.rank || (links_.contains(rank) && links_.at(rank).unanswered > 0);
    };
    const bool is_next = chosen.contains(setup_.rank) && std::ranges::all_of(chosen, is_late_or_own);
    if (!is_next && (leader_ != setup_.rank || is_in_office_)) return chosen;
    for (const auto& [rank, address] : journal_.members()) {
        if (is_candidate(rank)) chosen.insert(chosen.end(), rank);
    }
    return chosen;
}

/// What every event ends with.
void Follower::search() {
    if (has_ended_) return;
    if (!leader_ && given_up_.contains(setup_.rank)) {
        return end(Refused{{Errc::peer_lost,
                            fmt::format("the coordinator is gone, and rank {} cannot reach its own address {} in order "
                                        "to take over: {}",
                                        setup_.rank, journal_.members().at(setup_.rank), own_link_problem_)}});
    }
    const std::set<int> chosen = choose_links();
    for (auto link = links_.begin(); link != links_.end();) {
        const int number = (link++)->first;
        if (number != leader_ && !chosen.contains(number)) close(number);
    }
    for (const int rank : chosen) {
        if (!links_.contains(rank)) open(rank);
    }
    if (!leader_ && !chosen.empty() && links_[*chosen.begin()].has_answered) follow(*chosen.begin());
}

void Follower::follow(int rank) {
    leader_ = rank;
    for (const Message& message : journal_.report(setup_.liveness)) driver_.send(rank, message);
}

void Follower::end(Message last) {
    has_ended_ = true;
    is_in_office_ = false;
    leader_.reset();
    while (!links_.empty()) close(links_.begin()->first);
    driver_.deliver(std::move(last));
}

}  // namespace tutti::detail
