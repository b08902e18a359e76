#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "transport/messaging/message_end.hpp"

namespace tutti::detail {

/// What a messenger remembers, so that a message which nobody received can be found and named.
///
/// Both ends count the messages. They arrive in order, so the difference of the two counts says how many of the latest
/// have not arrived.
class MessageLog {
public:
    struct Entry {
        static Entry of(int peer, const MessageLabel& label) noexcept { return {label.set, label.tag, peer}; }

        std::uint64_t set = 0;
        int tag = 0;
        int peer = -1;
    };

    explicit MessageLog(std::size_t peers) : peers_(peers) {}

    /// Each returns the message's number, which is the same at both ends.
    std::uint32_t note_sent(int peer, const MessageLabel& label);
    std::uint32_t note_arrival(int peer) noexcept { return static_cast<std::uint32_t>(peers_[peer].arrived++); }
    std::uint64_t sent(int peer) const noexcept { return peers_[peer].sent; }

    /// It has arrived, but its set has been dropped or has failed.
    void note_dropped(int peer, const MessageLabel& label);

    /// How many messages have arrived, for each peer that has sent any.
    std::vector<std::pair<int, std::uint64_t>> arrivals() const;

    /// What was sent to `peer` after the first `arrived` messages, as far as that is remembered. The oldest comes
    /// first.
    std::vector<Entry> sent_after(int peer, std::uint64_t arrived) const;

    /// The first that was dropped, for each set and sender.
    std::vector<Entry> dropped() const;

private:
    static constexpr std::size_t remembered = 128;  // for each peer

    struct Peer {
        std::uint64_t arrived = 0;
        std::uint64_t sent = 0;
        std::vector<Entry> latest;  ///< Message n is at n modulo the size.
    };

    std::vector<Peer> peers_;
    std::map<std::pair<std::uint64_t, int>, Entry> dropped_;
};

}  // namespace tutti::detail
