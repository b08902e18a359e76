#include "transport/messaging/message_log.hpp"

#include <algorithm>

namespace tutti::detail {

std::uint32_t MessageLog::note_sent(int peer, const MessageLabel& label) {
    Peer& to = peers_[peer];
    if (to.latest.empty()) to.latest.resize(remembered);
    to.latest[to.sent % remembered] = Entry::of(peer, label);
    return static_cast<std::uint32_t>(to.sent++);
}

void MessageLog::note_dropped(int peer, const MessageLabel& label) {
    dropped_.try_emplace({label.set, peer}, Entry::of(peer, label));
}

std::vector<std::pair<int, std::uint64_t>> MessageLog::arrivals() const {
    std::vector<std::pair<int, std::uint64_t>> counts;
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        if (peers_[peer].arrived > 0) counts.emplace_back(peer, peers_[peer].arrived);
    }
    return counts;
}

std::vector<MessageLog::Entry> MessageLog::sent_after(int peer, std::uint64_t arrived) const {
    const Peer& to = peers_[peer];
    const std::uint64_t forgotten = to.sent - std::min<std::uint64_t>(to.sent, remembered);
    std::vector<Entry> entries;
    for (std::uint64_t number = std::max(arrived, forgotten); number < to.sent; ++number)
        entries.push_back(to.latest[number % remembered]);
    return entries;
}

std::vector<MessageLog::Entry> MessageLog::dropped() const {
    std::vector<Entry> entries;
    entries.reserve(dropped_.size());
    for (const auto& [key, entry] : dropped_) entries.push_back(entry);
    return entries;
}

}  // namespace tutti::detail
