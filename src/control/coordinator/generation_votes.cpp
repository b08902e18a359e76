// The part of a generation that only a job with standbys has: votes, and going on from an earlier coordinator.
#include <algorithm>
#include <map>
#include <utility>

#include "base/deadline.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"
#include "control/coordinator/generation.hpp"

namespace tutti::detail {

namespace {

bool is_leave(const Message& message) { return std::holds_alternative<Leave>(message); }

Fault lack_of_majority(const std::vector<RankLoss>& unreachable) {
    std::map<std::string, std::vector<int>> by_reason;
    Fault fault{Errc::peer_lost};
    for (const RankLoss& loss : unreachable) {
        by_reason[loss.kind == RankLoss::Kind::silent ? loss.reason : "dropped out of reach"].push_back(loss.rank);
        fault.ranks.push_back(loss.rank);
    }
    for (const auto& [reason, ranks] : by_reason) fault.message += fmt::format("{} {}, ", ranks_text(ranks), reason);
    fault.message +=
        "and the remaining ranks are no majority: they stop, since the job may be going on without them. If ranks were "
        "only paused, raise TUTTI_LIVENESS";
    return fault;
}

}  // namespace

void Generation::inherit(InheritedState state, int min_ranks, ControlTime now) {
    has_started_ = true;
    min_ranks_ = min_ranks;
    for (const auto& [rank, address] : state.replacements) {
        membership_.admit(rank);
        membership_.set_standby(rank, address);
    }
    for (int rank = size_; rank < membership_.size(); ++rank) {
        if (!membership_.is_admitted(rank)) membership_.remove(rank);  // the launcher that would start it is gone
    }
    for (const auto& [rank, gone] : state.gone) {
        membership_.remove(rank, gone.reason);
        if (!gone.left) lost_.push_back(rank);
    }
    for (const InheritedState::Member& member : state.members) {
        const auto liveness = std::clamp<std::chrono::milliseconds>(member.liveness, {}, longest_timeout);
        if (!membership_.is_gone(member.rank)) membership_.connect(member.rank, member.client);
        members_[member.rank] = {.liveness = liveness, .last_heard = now, .owes_heartbeats = true};
        shortest_limit_ = std::min<ControlTime>(shortest_limit_, liveness);
    }
    Quorum& quorum = quorum_.emplace(membership_, std::move(state.committed), std::move(state.accepted));
    for (RankLoss& loss : state.losses) quorum.exclude(std::move(loss));
    for (const InheritedState::Member& member : state.members) {
        if (std::ranges::any_of(member.unhandled, is_leave)) quorum.note_leaving(member.rank);
    }
    inherited_ = std::move(state);
    resolve_pending(now);
}

void Generation::count_votes(ControlTime now) {
    if (!quorum_ || refusal_) return;
    if (const auto unreachable = quorum_->find_defeat()) {
        effects_.is_outvoted = true;
        for (const int rank : quorum_->leaving()) {  // they have finished, and so need no majority
            membership_.send(rank, LeaveAck{});
            membership_.remove(rank);
        }
        return refuse_all(lack_of_majority(*unreachable));
    }
    if (auto losses = quorum_->commit()) {
        if (inherited_) {
            take_office(std::move(*losses), now);
        } else {
            for (RankLoss& loss : *losses) drop(std::move(loss), now);
            membership_.send_to_admitted(CommitView{});
        }
    }
    enforce_min_ranks();
}

/// Brings all members up to date, in the order in which a coordinator that had lived would have told them: a set's
/// failure comes before the `admit` that it fails, and a new set before the loss of one of its members.
void Generation::take_office(std::vector<RankLoss> losses, ControlTime now) {
    InheritedState state = std::exchange(inherited_, {}).value_or(InheritedState{});
    const auto handle_all = [&](auto is_due) {
        for (InheritedState::Member& member : state.members) {
            for (Message& message : member.unhandled) {
                if (!is_due(message) || !membership_.is_present(member.rank)) continue;
                if (!is_allowed(member.rank, message) || !handle(member.rank, message, now))
                    drop({member.rank, "broke the coordinator's protocol"}, now);
            }
        }
    };
    const auto is_failure = [](const Message& message) { return std::holds_alternative<SetFailed>(message); };

    membership_.announce_standbys();
    reconfigurations_.inherit(state.outcomes, std::move(state.unchanged));
    for (const auto& [rank, gone] : state.gone) {
        for (const auto& [set, begun] : gone.begun) departures_.add(rank, {.set = set, .begun = begun});
    }
    for (FinalRecord& last : state.final_records) departures_.add(last.rank, std::move(last.record));
    handle_all(is_failure);
    handle_all([&](const Message& message) { return !is_failure(message) && !is_leave(message); });
    for (const auto& [rank, gone] : state.gone) membership_.send_to_admitted(gone);
    for (RankLoss& loss : losses) drop(std::move(loss), now);
    membership_.send_to_admitted(CommitView{});
    handle_all(is_leave);
}

void Generation::enforce_min_ranks() {
    const auto remaining = std::ssize(membership_.admitted()) - std::ssize(lost_);
    if (inherited_ || lost_.empty() || remaining >= min_ranks_) return;
    const std::vector<int> lost = ascending(lost_);
    refuse_all(
        {Errc::peer_lost,
         fmt::format("the job has lost {}, which leaves fewer than --min-ranks {}", ranks_text(lost), min_ranks_),
         lost});
}

}  // namespace tutti::detail
