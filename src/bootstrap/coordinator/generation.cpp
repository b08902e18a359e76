#include "bootstrap/coordinator/generation.hpp"

#include <algorithm>
#include <functional>

#include "base/text.hpp"

namespace tutti::detail {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

Generation::Generation(int size, Effects& effects, Blame& blame)
    : effects_(effects), blame_(blame), roster_(size, effects.deliveries), members_(size) {}

void Generation::join(ClientId client, Join join, CoordinatorTime now) {
    roster_.admit(join.rank, client);
    if (refusal_) {
        roster_.send(join.rank, Refused{*refusal_});
        roster_.dismiss(join.rank);
        return;
    }
    constexpr milliseconds longest = std::chrono::years(100);  // sums of times must not overflow
    Member& member = members_[join.rank];
    member.liveness = std::clamp(join.liveness, 0ms, longest);
    member.startup_timeout = std::clamp(join.startup_timeout, 0ms, longest);
    shortest_limit_ = std::min<CoordinatorTime>({shortest_limit_, member.liveness, member.startup_timeout});
    collect(join.rank, std::move(join.offer), now);
}

void Generation::receive(int rank, Message message, CoordinatorTime now) {
    if (Member& member = members_[rank]; !member.offer) {
        member.last_heard = now;
        member.is_beating = true;
    }
    const bool is_allowed = has_started_ || std::holds_alternative<Heartbeat>(message);
    if (is_allowed && std::visit([&](auto& content) { return handle(rank, content, now); }, message)) return;
    lose(rank, "broke the coordinator's protocol", now);
}

void Generation::lose(int rank, const std::string& reason, CoordinatorTime now) {
    if (roster_.is_gone(rank)) return;
    blame_.lost(rank);
    roster_.send(rank,
                 Refused{{Errc::peer_lost, fmt::format("rank {} {}, and is out of the job", rank, reason), {rank}}});
    roster_.dismiss(rank);
    if (has_started_) {
        roster_.send_to_all(Gone{.rank = rank, .reason = reason});
        inquiries_.gone(rank, now);
    } else {
        refuse_start({Errc::peer_lost, fmt::format("the job cannot start: rank {} {}", rank, reason), {rank}});
    }
}

void Generation::refuse_start(Fault fault) {
    if (!has_started_ && !refusal_) refuse_all(std::move(fault));
}

void Generation::tick(CoordinatorTime now) {
    for (int rank = 0; rank < roster_.size(); ++rank) {
        if (!roster_.is_present(rank)) continue;
        const Member& member = members_[rank];
        const CoordinatorTime silence = now - member.last_heard;
        if (member.offer) {
            if (silence >= member.startup_timeout) time_out_start(member.startup_timeout);
            continue;
        }
        // Before its first heartbeat a rank may still be connecting to the others.
        const milliseconds limit =
            member.is_beating ? member.liveness : std::max(member.liveness, member.startup_timeout);
        if (silence < limit) continue;
        const std::string reason = fmt::format("gave no sign of life for {}", duration_text(limit));
        lose(rank, reason, now);
        effects_.silences.push_back({rank, reason});
    }
    inquiries_.tick(now);
    orders_.tick(now);
}

CoordinatorTime Generation::tick_interval() const {
    return std::clamp<CoordinatorTime>(shortest_limit_ / 8, 10ms, inquiries_.is_urgent() ? 25ms : 250ms);
}

bool Generation::handle(int rank, Offer& offer, CoordinatorTime now) {
    if (members_[rank].offer) return false;
    collect(rank, std::move(offer.offer), now);
    return true;
}

bool Generation::handle(int rank, Waiting& waiting, CoordinatorTime now) {
    if (!are_ranks(waiting.members)) return false;
    inquiries_.ask(rank, waiting, now);
    return true;
}

bool Generation::handle(int rank, Order& order, CoordinatorTime now) {
    if (!std::ranges::all_of(order.sets, [&](const SetOrder& set) { return are_ranks(set.members); })) return false;
    orders_.note(rank, std::move(order), now);
    return true;
}

bool Generation::handle(int rank, Answer& answer, CoordinatorTime now) {
    inquiries_.answer(rank, std::move(answer), now);
    return true;
}

bool Generation::handle(int rank, Failed& failed, CoordinatorTime) {
    if (!are_ranks(failed.members) || !are_ranks(failed.fault.ranks)) return false;
    failures_.pass_on(rank, failed);
    return true;
}

bool Generation::handle(int rank, Leave& leave, CoordinatorTime now) {
    if (!std::ranges::all_of(leave.sets, [&](const SetRecord& record) { return are_ranks(record.members); }))
        return false;

    Gone gone{.rank = rank, .left = true, .reason = "left the job"};
    for (SetRecord& record : leave.sets) {
        const SetId set = record.set;
        const std::vector<int> members = record.members;
        gone.begun.emplace_back(set, record.begun);
        if (departures_.add(rank, std::move(record)) || failures_.has_failed(set)) continue;
        if (const auto failed = find_mismatch(set, members, departures_.records(set))) failures_.announce(*failed);
    }
    blame_.left(rank);

    const ClientId client = roster_.client(rank).value_or(0);
    roster_.dismiss(rank);
    inquiries_.gone(rank, now);
    roster_.send_to_all(std::move(gone));
    effects_.deliveries.push_back({{client}, Farewell{}});
    return true;
}

bool Generation::are_ranks(const std::vector<int>& ranks) const {
    return std::ranges::all_of(ranks, [&](int rank) { return rank >= 0 && rank < roster_.size(); });
}

void Generation::collect(int rank, std::string offer, CoordinatorTime now) {
    members_[rank].offer = std::move(offer);
    members_[rank].last_heard = now;
    if (++offers_ < roster_.size()) return;

    Offers answer;
    for (Member& member : members_) {
        answer.offers.push_back(std::exchange(member.offer, std::nullopt).value_or(""));
        member.last_heard = now;
        member.is_beating = false;
    }
    offers_ = 0;
    has_started_ = true;
    roster_.send_to_all(std::move(answer));
}

void Generation::time_out_start(milliseconds waited) {
    std::vector<int> missing;
    for (int rank = 0; rank < roster_.size(); ++rank) {
        if (members_[rank].offer) continue;
        missing.push_back(rank);
        if (!roster_.is_gone(rank)) blame_.suspect(rank);
    }
    refuse_all({Errc::timeout,
                fmt::format("the job cannot start: {} did not join within {}; if starting takes that long, raise "
                            "TUTTI_STARTUP_TIMEOUT",
                            ranks_text(missing), duration_text(waited)),
                missing});
}

void Generation::refuse_all(Fault fault) {
    blame_.record(fault);
    roster_.send_to_all(Refused{fault});
    refusal_ = std::move(fault);
    for (int rank = 0; rank < roster_.size(); ++rank) {
        if (roster_.is_present(rank)) roster_.dismiss(rank);
    }
}

}  // namespace tutti::detail
