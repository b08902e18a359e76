#include "transport/messaging/message_log.hpp"

#include <algorithm>

namespace tutti::detail {

[[gnu::noinline]] void MessageLog::note_sent(int peer, const Envelope& envelope) {
    Peer& to = peers_[peer];
    if (to.latest.empty()) to.latest.resize(most_ahead_);
    to.latest[to.sent++ % most_ahead_] = Entry::of(peer, envelope);
}

void MessageLog::note_dropped(int peer, const Envelope& envelope) {
    dropped_.try_emplace({envelope.set, peer}, Entry::of(peer, envelope));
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
    const std::uint64_t forgotten = to.sent - std::min<std::uint64_t>(to.sent, most_ahead_);
    std::vector<Entry> entries;
    for (std::uint64_t frame = std::max(arrived, forgotten); frame < to.sent; ++frame)
        entries.push_back(to.latest[frame % most_ahead_]);
    return entries;
}

std::vector<MessageLog::Entry> MessageLog::dropped() const {
    std::vector<Entry> entries;
    entries.reserve(dropped_.size());
    for (const auto& [key, entry] : dropped_) entries.push_back(entry);
    return entries;
}

}  // namespace tutti::detail
