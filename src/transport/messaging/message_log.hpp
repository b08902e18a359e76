#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

/// What a matcher remembers of sends and receives, so that a message which nobody received can be found and named.
///
/// Only an eager send can finish without its receive, so both ends count eager frames. Frames arrive in order, so the
/// difference of the two counts says how many of the latest frames have not arrived.
class MessageLog {
public:
    struct Entry {
        static Entry of(int peer, const Envelope& envelope) noexcept {
            return {envelope.set, static_cast<int>(envelope.sequence), peer};
        }

        std::uint64_t set = 0;
        int tag = 0;
        int peer = -1;
    };

    /// No more than `most_ahead` eager frames are ever on their way to one peer.
    MessageLog(std::size_t peers, std::size_t most_ahead) : peers_(peers), most_ahead_(most_ahead) {}

    void note_sent(int peer, const Envelope& envelope);
    void note_arrival(int peer) noexcept { ++peers_[peer].arrived; }

    /// It has arrived, but its set has been dropped or has failed.
    void note_dropped(int peer, const Envelope& envelope);

    /// How many frames have arrived, for each peer that has sent any.
    std::vector<std::pair<int, std::uint64_t>> arrivals() const;

    /// What was sent to `peer` after the first `arrived` frames, as far as that is remembered. The oldest comes first.
    std::vector<Entry> sent_after(int peer, std::uint64_t arrived) const;

    /// The first that was dropped, for each set and sender.
    std::vector<Entry> dropped() const;

private:
    struct Peer {
        std::uint64_t arrived = 0;
        std::uint64_t sent = 0;
        std::vector<Entry> latest;  ///< Frame n is at n modulo the size.
    };

    std::vector<Peer> peers_;
    std::size_t most_ahead_;
    std::map<std::pair<std::uint64_t, int>, Entry> dropped_;
};

}  // namespace tutti::detail
