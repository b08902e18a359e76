// The one interface between the collectives and the ways to move bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "transport/zero_copy.hpp"

namespace tutti::detail {

/// Travels with every frame. A transport does not look inside.
using FrameHeader = std::array<std::uint64_t, 4>;

/// Takes what a transport receives. It is called only from `Transport::poll`, and does not call the transport back.
class FrameSink {
public:
    /// `payload` points into the transport's own memory, has any alignment, and is valid until this returns.
    virtual void on_frame(int peer, const FrameHeader& header, std::span<const std::byte> payload) = 0;

    /// The connection to `peer` has failed. Frames to it are dropped from now on. Reported at most once, and possibly
    /// never: it is the coordinator that tells who is gone.
    virtual void on_broken(int peer, std::string_view reason) = 0;

protected:
    ~FrameSink() = default;
};

/// Carries frames to other ranks, named by world rank: reliably, and in order for each pair.
///
/// A frame is copied on its way in and lent on its way out, so a transport never holds a user's buffer and there is
/// nothing to cancel. No call blocks. One thread uses a transport at a time, but not always the same thread.
class Transport {
public:
    virtual ~Transport() = default;

    virtual std::string_view name() const = 0;

    /// The most bytes in one payload: a multiple of 64 that never changes.
    virtual std::size_t max_payload() const = 0;

    /// Whether a long message that is about to go to `peer` had better be a `CrossMemoryRange`, which only a neighbour
    /// can take.
    virtual bool favours_loan(int /*peer*/) { return false; }

    /// Null unless the peers can map memory of this process. A sink may use them.
    virtual ZeroCopy* zero_copy() { return nullptr; }

    /// Takes a frame, or returns false if the bounded room for frames to `peer` is used up. A peer that takes no frames
    /// uses up no other peer's room.
    virtual bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) = 0;

    /// Advances, and gives `sink` some of the frames that have come from `peers`. It may give it other ranks' frames
    /// too. Returns false if nothing happened.
    virtual bool poll(std::span<const int> peers, FrameSink& sink) = 0;

    /// Whether frames that `try_send` took need more calls of `poll` to get on their way.
    virtual bool busy() const = 0;

    /// Prepares to sleep. If this returns true, `descriptor` becomes readable once `poll` on `peers` has something to
    /// do, or there is room for a frame that was refused. If it returns false, poll again instead.
    virtual bool arm(std::span<const int> peers) = 0;

    /// Undoes `arm`, so that peers are spared the cost of waking this rank. Cheap when not armed.
    virtual void disarm() = 0;

    virtual int descriptor() const = 0;

    /// Whether every frame sent so far will reach its peer even if this process ends now. The first call sets that in
    /// motion; keep polling until it holds. It may need the peers to poll, but not to ask for this rank.
    virtual bool flush() = 0;

    /// Has `peer`'s transport confirm that the way there and back is open, for which it need only be polled. Returns
    /// false, and asks no more, while the last confirmation is still missing.
    virtual bool ping(int /*peer*/) { return true; }

    /// `peer` is gone. Drops the frames to it, now and later, and stops waiting for it in `busy` and `flush`. Frames
    /// that it flushed can still be polled.
    virtual void forget(int peer) = 0;
};

}  // namespace tutti::detail
