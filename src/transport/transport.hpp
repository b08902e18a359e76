// The one interface between the collectives and the ways to move bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "transport/zero_copy.hpp"

namespace tutti::detail {

/// The matcher's part of every frame. A transport carries it without reading it.
using FrameHeader = std::array<std::uint64_t, 4>;

/// A frame in a transport's own memory.
struct FrameView {
    const FrameHeader* header = nullptr;  ///< Null if there is no frame.
    std::span<const std::byte> payload{};
};

/// Receives a transport's frames. It is called only from `Transport::poll`, and must not call the transport.
class FrameSink {
public:
    /// `payload` points into the transport's own memory, has any alignment, and is valid until this returns.
    virtual void on_frame(int peer, const FrameHeader& header, std::span<const std::byte> payload) = 0;

    /// The connection to `peer` has failed. Frames to it are dropped from now on. Reported at most once, and possibly
    /// never: it is the coordinator that tells who is gone.
    virtual void on_broken(int peer, std::string_view reason) = 0;

    /// As `on_broken`, but it is certain that the network is at fault, and not that the peer has gone.
    virtual void on_tampered(int peer, std::string_view reason) { on_broken(peer, reason); }

    /// A remote read has ended. `bytes` are where it has put the range, until this returns. They are empty if it has
    /// failed, and what is at its `to` is then unspecified.
    virtual void on_read(void* /*token*/, std::span<const std::byte> /*bytes*/) {}

protected:
    ~FrameSink() = default;
};

/// Carries frames to other ranks, named by world rank: reliably, and in order for each pair.
///
/// `try_send` copies a frame, and a sink reads an arriving one in the transport's own memory. So a frame never
/// holds a user's buffer, and need not be cancelled. No call blocks. One thread uses a transport at a time, but not
/// always the same thread.
class Transport {
public:
    virtual ~Transport() = default;

    virtual std::string_view name() const = 0;

    /// The most bytes in one payload: a multiple of 64 that never changes.
    virtual std::size_t max_payload() const = 0;

    /// The payload with which a message arrives soonest at a peer that has nothing else to do. The peer copies one
    /// frame while this rank writes the next.
    virtual std::size_t pipelined_payload() const { return max_payload(); }

    /// Whether the next long message to `peer` should go by cross-memory attach, which works only within a host.
    virtual bool prefers_cross_memory(int /*peer*/) { return false; }

    /// Mapped zero-copy, or null if the peers cannot map this process's memory. A sink may call it.
    virtual ZeroCopy* zero_copy() { return nullptr; }

    /// Null unless the network device can read the peers' memory. A sink may call it.
    virtual RemoteReads* remote_reads() { return nullptr; }

    /// Takes a frame, or returns false if the bounded room for frames to `peer` is used up. A peer that takes no frames
    /// uses up no other peer's room.
    virtual bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) = 0;

    /// If this returns true, it counts as a refusal of a short frame by `try_send`. It need never do so.
    virtual bool is_full(int /*peer*/) { return false; }

    /// Advances, and gives `sink` some of the frames that have come from `peers`. It may give it other ranks' frames
    /// too. Returns false if nothing happened.
    virtual bool poll(std::span<const int> peers, FrameSink& sink) = 0;

    /// Shows the frame from `peer` that `poll` would give next, for a caller that may have a use for it at once. A
    /// transport need never show one. It may spin for about a microsecond. The view is valid
    /// until the next call, which may be a `pop` that takes the frame out.
    virtual FrameView peek(int /*peer*/) { return {}; }
    virtual void pop(int /*peer*/) {}

    /// Makes `peer` take in this rank's frames soon, even if it awaits none. Only a transport whose `poll` keeps to the
    /// given peers has to do something. A sink must not call it.
    virtual void ask_to_poll(int /*peer*/) {}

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

    /// Asks `peer`'s transport to confirm that frames flow both ways, which it does when it is next polled. Returns
    /// false, and does not ask again, while the last confirmation is still missing.
    virtual bool ping(int /*peer*/) { return true; }

    /// `peer` is gone. Drops the frames to it, now and later, and stops waiting for it in `busy` and `flush`. Frames
    /// that it flushed can still be polled.
    virtual void forget(int peer) = 0;
};

}  // namespace tutti::detail
