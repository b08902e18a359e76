#include "control/coordinator/generation.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "control/coordinator/named_ranks.hpp"

namespace tutti::detail {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

namespace {

// A successor compares these with the calls of the ranks that leave later.
constexpr std::ptrdiff_t calls_passed_on = 8;

}  // namespace

Generation::Generation(int size, int spare, Effects& effects, RootCauseTracker& root_causes)
    : size_(size),
      effects_(effects),
      root_causes_(root_causes),
      membership_(size, spare, effects.deliveries),
      members_(size + spare) {}

void Generation::join(ClientId client, Join join, ControlTime now) {
    membership_.connect(join.rank, client);
    membership_.set_standby(join.rank, std::move(join.standby));
    if (refusal_) {
        membership_.send(join.rank, Refused{*refusal_});
        membership_.remove(join.rank);
        return;
    }
    Member& member = members_[join.rank];
    member.liveness = std::clamp(join.liveness, 0ms, longest_timeout);
    member.startup_timeout = std::clamp(join.startup_timeout, 0ms, longest_timeout);
    shortest_limit_ = std::min<ControlTime>({shortest_limit_, member.liveness, member.startup_timeout});
    take_offer(join.rank, {std::move(join.offer)}, now);
}

void Generation::receive(int rank, Message message, ControlTime now) {
    if (Member& member = members_[rank]; !member.offer) {
        member.last_heard = now;
        member.owes_heartbeats = true;
    }
    const bool is_heartbeat = std::holds_alternative<Heartbeat>(message);
    if (inherited_ && !is_heartbeat && !std::holds_alternative<AcceptView>(message)) {
        return std::ranges::find(inherited_->members, rank, &InheritedState::Member::rank)
            ->unhandled.push_back(std::move(message));
    }
    if (!is_allowed(rank, message) || !handle(rank, message, now))
        exclude({rank, "broke the coordinator's protocol"}, now);
    if (!is_heartbeat) resolve_pending(now);
}

bool Generation::is_allowed(int rank, const Message& message) const {
    if (std::holds_alternative<Heartbeat>(message)) return true;
    if (std::holds_alternative<Offer>(message)) return has_started_;
    return has_started_ && names_only_ranks_below(membership_.size(), message) &&
           membership_.is_admitted(rank) != std::holds_alternative<Ready>(message);
}

void Generation::lose(RankLoss loss, ControlTime now) {
    exclude(std::move(loss), now);
    resolve_pending(now);
}

void Generation::exclude(RankLoss loss, ControlTime now) {
    if (membership_.is_gone(loss.rank)) return;
    if (quorum_ && membership_.is_admitted(loss.rank) && (inherited_ || loss.kind != RankLoss::Kind::ended))
        return quorum_->exclude(std::move(loss));
    drop(std::move(loss), now);
}

void Generation::resolve_pending(ControlTime now) {
    count_votes(now);
    while (auto loss = reconfigurations_.resolve_pending()) {
        exclude(*loss, now);
        if (!membership_.is_gone(loss->rank)) break;  // until the vote
    }
    if (quorum_) quorum_->propose();

    if (!std::ranges::all_of(membership_.admitted(), [&](int rank) { return membership_.is_gone(rank); })) return;
    for (int rank = size_; rank < membership_.size(); ++rank) {
        membership_.send(rank, Refused{{Errc::closed, "the job has ended before it admitted this replacement"}});
        membership_.remove(rank);
    }
}

void Generation::drop(RankLoss loss, ControlTime now) {
    const auto& [rank, reason, kind] = loss;
    if (membership_.is_gone(rank)) return;
    if (kind == RankLoss::Kind::silent || kind == RankLoss::Kind::cut_off) effects_.evictions.push_back(loss);
    root_causes_.lost(rank);
    membership_.send(rank, expulsion(rank, reason));
    membership_.remove(rank, reason);
    if (!membership_.is_admitted(rank)) return;
    if (has_started_) {
        lost_.push_back(rank);
        membership_.send_to_all(Gone{.rank = rank, .reason = reason});
        inquiries_.gone(rank, now);
    } else {
        refuse_start({Errc::peer_lost, fmt::format("the job cannot start: rank {} {}", rank, reason), {rank}});
    }
}

void Generation::refuse_start(Fault fault) {
    if (!has_started_ && !refusal_) refuse_all(std::move(fault));
}

void Generation::tick(ControlTime now) {
    for (int rank = 0; rank < membership_.size(); ++rank) {
        if (!membership_.is_present(rank)) continue;
        const Member& member = members_[rank];
        const ControlTime silence = now - member.last_heard;
        if (member.offer) {
            if (silence >= member.startup_timeout) time_out_start(member.startup_timeout);
            continue;
        }
        // Before its first heartbeat a rank may still be connecting to the others.
        const milliseconds limit =
            member.owes_heartbeats ? member.liveness : std::max(member.liveness, member.startup_timeout);
        if (silence >= limit) exclude(RankLoss::of_silence(rank, limit), now);
    }
    if (const auto overdue = spare_pool_.find_overdue(now))
        exclude({*overdue, "did not join within TUTTI_STARTUP_TIMEOUT", RankLoss::Kind::silent}, now);
    inquiries_.tick(now);
    call_orders_.tick(now);
    resolve_pending(now);
}

ControlTime Generation::tick_interval() const {
    const bool only_awaits_heartbeats = has_started_ && offers_ == 0 && inquiries_.empty() && call_orders_.empty();
    // An idle job should cost nothing, so it is looked at seldom, if that makes a frozen rank's loss little later.
    const ControlTime longest =
        only_awaits_heartbeats ? std::clamp<ControlTime>(shortest_limit_ / 30, 250ms, 1s) : 250ms;
    return std::clamp<ControlTime>(shortest_limit_ / 8, 10ms, inquiries_.is_urgent() ? 25ms : longest);
}

bool Generation::handle(int rank, Message& message, ControlTime now) {
    if (auto* offer = std::get_if<Offer>(&message)) return take_offer(rank, std::move(*offer), now);
    if (const auto* waiting = std::get_if<Waiting>(&message)) {
        inquiries_.ask(rank, *waiting, now);
    } else if (auto* answer = std::get_if<Answer>(&message)) {
        inquiries_.answer(rank, std::move(*answer), now);
    } else if (auto* order = std::get_if<CallOrder>(&message)) {
        call_orders_.note(rank, std::move(*order), now);
    } else if (const auto* members = std::get_if<MemberOrder>(&message)) {
        member_orders_.note(rank, *members);
    } else if (const auto* failed = std::get_if<SetFailed>(&message)) {
        failures_.pass_on(rank, *failed);
    } else if (auto* leave = std::get_if<Leave>(&message)) {
        take_leave(rank, *leave, now);
    } else if (std::holds_alternative<Ready>(message)) {
        spare_pool_.make_ready(rank, now + members_[rank].startup_timeout);
    } else if (const auto* cut = std::get_if<LinkDown>(&message); cut != nullptr && cut->peer != rank) {
        reconfigurations_.note_link_down(rank, cut->peer);
    } else if (auto* reconfigure = std::get_if<Reconfigure>(&message)) {
        reconfigurations_.call(rank, std::move(*reconfigure));
    } else if (const auto* withdraw = std::get_if<Withdraw>(&message)) {
        reconfigurations_.withdraw(rank, *withdraw);
    } else if (const auto* late = std::get_if<ReconfigureWaiting>(&message)) {
        reconfigurations_.note_waiting(rank, *late);
    } else if (const auto* query = std::get_if<StatusQuery>(&message)) {
        statuses_.query(rank, *query);
    } else if (auto* status = std::get_if<PeerStatus>(&message)) {
        statuses_.answer(rank, std::move(*status));
    } else if (const auto* vote = std::get_if<AcceptView>(&message); vote != nullptr && quorum_) {
        quorum_->accept(rank, vote->epoch);
    } else {
        return std::holds_alternative<Heartbeat>(message);
    }
    return true;
}

bool Generation::take_offer(int rank, Offer offer, ControlTime now) {
    if (spare_pool_.is_replacement(rank)) {
        members_[rank].last_heard = now;
        members_[rank].owes_heartbeats = false;
        return spare_pool_.exchange_offer(rank, std::move(offer.offer));
    }
    if (members_[rank].offer) return false;
    collect(rank, std::move(offer), now);
    return true;
}

void Generation::take_leave(int rank, Leave& leave, ControlTime now) {
    Gone gone{.rank = rank, .left = true, .reason = "left the job", .had_exception = leave.had_exception};
    if (!leave.exception.empty()) gone.reason += " after the exception " + quote(leave.exception);
    if (leave.exception.empty() && leave.had_exception) gone.reason += " after an exception";
    for (SetRecord& record : leave.sets) {
        gone.begun.emplace_back(record.set, record.begun);
        take_final_record(rank, std::move(record));
    }
    root_causes_.left(rank);
    if (!leave.exception.empty()) root_causes_.note_exception(rank, leave.exception);

    const ClientId client = membership_.client(rank).value_or(0);
    membership_.remove(rank, gone.reason);
    inquiries_.gone(rank, now);
    std::vector<int> others(membership_.size());
    std::iota(others.begin(), others.end(), 0);
    const std::map<int, std::uint64_t> arrivals(leave.arrivals.begin(), leave.arrivals.end());
    for (const auto& [sender, count] : arrivals) {
        gone.arrived = count;
        membership_.send(sender, gone);
    }
    std::erase_if(others, [&](int other) { return arrivals.contains(other); });
    gone.arrived = 0;
    membership_.send(others, std::move(gone));
    effects_.deliveries.push_back({{client}, LeaveAck{}});  // last, since its process may then end with the coordinator
}

void Generation::take_final_record(int rank, SetRecord record) {
    const SetId set = record.set;
    const std::vector<int> members = record.members;
    FinalRecord brief{rank, {.set = set, .begun = record.begun}};
    const auto last_calls = record.calls.end() - std::min(std::ssize(record.calls), calls_passed_on);
    if (quorum_) brief.record.calls.assign(last_calls, record.calls.end());
    const Departures::Novelty novelty = departures_.add(rank, std::move(record));
    if (novelty == Departures::Novelty::repeats || failures_.has_failed(set)) return;
    if (quorum_) membership_.send(members, std::move(brief));
    if (novelty == Departures::Novelty::adds) return;
    if (const auto failed = find_mismatch(set, members, departures_.records(set))) failures_.announce(*failed);
}

void Generation::collect(int rank, Offer offer, ControlTime now) {
    members_[rank].offer = std::move(offer.offer);
    members_[rank].last_heard = now;
    if (++offers_ < size_) return;

    Offers answer{.spare = membership_.size() - size_};
    for (Member& member : std::span(members_).first(size_)) {
        answer.offers.push_back(std::exchange(member.offer, std::nullopt).value_or(""));
        member.last_heard = now;
        member.owes_heartbeats = offer.is_last;
    }
    offers_ = 0;
    has_started_ = true;
    spare_pool_.record(answer);
    if (offer.is_last && membership_.has_standby(rank)) {
        membership_.announce_standbys();
        quorum_.emplace(membership_, JobView{0, membership_.admitted()});
    }
    membership_.send_to_first(size_, std::move(answer));
}

void Generation::time_out_start(milliseconds waited) {
    std::vector<int> missing;
    for (int rank = 0; rank < size_; ++rank) {
        if (members_[rank].offer) continue;
        missing.push_back(rank);
        if (!membership_.is_gone(rank)) root_causes_.suspect(rank);
    }
    refuse_all({Errc::timeout, late_start_text(missing, waited), missing});
}

void Generation::refuse_all(Fault fault) {
    root_causes_.record(fault);
    membership_.send_to_all(Refused{fault});
    refusal_ = std::move(fault);
    for (int rank = 0; rank < membership_.size(); ++rank) {
        if (membership_.is_present(rank)) membership_.remove(rank);
    }
}

}  // namespace tutti::detail
