#include "actors/diagnostics/unreceived.hpp"

#include <algorithm>

#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

// A message may be found long after its set was dropped, and its error should still name the members.
constexpr std::uint64_t closed_sets_named = 256;

}  // namespace

void UnreceivedMessages::on_opened(SetId id, const std::vector<int>& members) { sets_[id] = {members}; }

void UnreceivedMessages::on_closed(SetId id) {
    sets_[id].closed_as = closed_++;
    if (closed_ >= next_forgetting_) forget_old_sets();
}

void UnreceivedMessages::forget_old_sets() {
    std::set<SetId> needed;
    const std::vector<MessageLog::Entry> unreceived = messenger_.unreceived();
    for (const MessageLog::Entry& message : unreceived) needed.insert(message.set);
    for (int peer = 0; peer < ranks_; ++peer) {
        for (const MessageLog::Entry& message : messenger_.log().sent_after(peer, 0)) needed.insert(message.set);
    }
    std::erase_if(sets_, [&](const auto& known) {
        const std::optional<std::uint64_t>& closed_as = known.second.closed_as;
        return closed_as && *closed_as + closed_sets_named < closed_ && !needed.contains(known.first);
    });
    // The more there is to search, the more seldom it is searched.
    next_forgetting_ = closed_ + std::max<std::uint64_t>(closed_sets_named, (sets_.size() + unreceived.size()) / 4);
}

void UnreceivedMessages::on_shrunk(const std::vector<int>& members) {
    shrunk_with_.insert(members.begin(), members.end());
    for (auto& [id, set] : sets_) set.is_given_up |= has_all_ranks(members, set.members);
}

void UnreceivedMessages::on_leave_ack() {
    for (const auto& [rank, gone] : departures_) {
        if (gone.arrived)
            std::ranges::copy(messenger_.log().sent_after(rank, *gone.arrived), std::back_inserter(too_late_));
    }
}

std::optional<Fault> UnreceivedMessages::find(const std::function<bool(SetId)>& has_failed) const {
    if (has_exception_) return std::nullopt;
    const auto counts = [&](const MessageLog::Entry& message) {
        return !has_failed(message.set) && !is_recovered(message);
    };
    for (const MessageLog::Entry& message : messenger_.unreceived()) {
        if (counts(message)) return fault_for(message, message.peer, rank_);
    }
    for (const MessageLog::Entry& message : too_late_) {
        if (counts(message)) return fault_for(message, rank_, message.peer);
    }
    return std::nullopt;
}

bool UnreceivedMessages::is_recovered(const MessageLog::Entry& message) const {
    const auto is_lost = [&](int rank) {
        const auto gone = departures_.find(rank);
        return gone != departures_.end() && !gone->second.left;
    };
    const auto known = sets_.find(message.set);
    if (known == sets_.end()) return is_lost(message.peer) || shrunk_with_.contains(message.peer);
    return known->second.is_given_up || std::ranges::any_of(known->second.members, is_lost);
}

Fault UnreceivedMessages::fault_for(const MessageLog::Entry& message, int sender, int receiver) const {
    const auto known = sets_.find(message.set);
    const std::string set = known != sets_.end()
                                ? fmt::format("{{{}}}", runs_text(known->second.members))
                                : fmt::format("a set that rank {} has not made, or has dropped long ago,", rank_);
    return {Errc::mismatch,
            fmt::format("a message from rank {} to rank {} with tag {} on {} was never received: rank {} must receive "
                        "it, with that tag and on that set, before it leaves",
                        sender, receiver, message.tag, set, receiver),
            {receiver}};
}

}  // namespace tutti::detail
