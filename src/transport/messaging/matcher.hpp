// Turns the transports' frames into messages: it cuts sends into frames, matches frames to receives, and holds back a
// sender that runs ahead.
//
// All sets share one queue of frames to each peer, so an unexpected frame, whose receive is not yet posted, must be
// taken out and kept, or it would hold up the other sets. Two rules bound what is kept:
//
//  - A sender has a budget of bytes for each peer, within which it sends eagerly. The peer returns each frame's charge
//    as credit once the frame has reached its receive.
//  - A message that finds the budget spent goes by rendezvous: it sends a request, which the peer grants once the
//    receive is posted. The rest of the message is free of charge, so a set that runs ahead cannot stall another.
//
// Within a host, a request can offer the message itself, by mapped zero-copy or cross-memory attach. The receiver then
// reads it from the sender's memory and answers `done`. Where the system forbids that, it grants the request as usual.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/queue.hpp"
#include "transport/messaging/block_pool.hpp"
#include "transport/messaging/message_log.hpp"
#include "transport/messaging/transfer.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

class Matcher final : FrameSink {
public:
    struct BrokenConnection {
        int peer;
        std::string reason;
    };

    /// `transport_of` is by world rank, and null for a rank that this rail does not reach. The transports outlive the
    /// matcher. `rails` is the number of matchers that the rank has.
    Matcher(std::span<Transport* const> transport_of, BlockPool& pool, std::size_t rails = 1);
    ~Matcher();

    /// Makes `transport` the way to a peer that had none.
    void connect(int peer, Transport& transport);

    bool reaches(int peer) const noexcept { return peers_[peer].route != nullptr; }

    /// How many bytes may go to a peer before their receives are posted.
    std::size_t budget() const noexcept { return budget_; }

    /// Each returns true if the transfer has finished at once. Otherwise its owner is told later, and the transfer must
    /// not move until then or until `cancel`. Messages with the same envelope match in order.
    bool send(Transfer& transfer);
    bool receive(Transfer& transfer);

    /// From now on the transfer's memory is not touched. Does nothing if it has ended.
    void cancel(Transfer& transfer) noexcept;

    /// Moves some frames. Returns false if nothing happened. Only transports with work are looked at, unless `all`.
    bool poll(bool all);

    /// See `Transport`.
    bool busy();
    bool arm();
    void disarm();
    bool flush();

    /// Pings the peers that have transfers. A connection is broken after `most_missed` unanswered calls in a row.
    void ping_awaited(int most_missed);

    /// Takes in what `peer` has sent, and nothing after that. Transfers that need more of it fail, now and later.
    void peer_gone(int peer);

    /// Drops the tagged frames of `set`, and the others from sequence number `horizon` on, now and later.
    void refuse(std::uint64_t set, std::uint32_t horizon, std::span<const int> members);

    /// Drops the frames of `set`, now and until many more sets have been discarded.
    void discard(std::uint64_t set, std::span<const int> members);

    /// The tag of a message of `set` that has come from `peer`, and that no receive has taken.
    std::optional<int> unreceived_tag(std::uint64_t set, int peer) const noexcept;

    /// The messages that have come and that no receive has taken, whether they are kept or were dropped.
    std::vector<MessageLog::Entry> unreceived() const;

    const MessageLog& message_log() const noexcept { return message_log_; }

    /// Takes in what has come from any peer, awaited or not.
    void take_in_all();

    std::vector<BrokenConnection> take_broken_connections() { return std::exchange(broken_connections_, {}); }

private:
    /// The first two carry a message's bytes, and `credit` has no payload. The others are control frames, whose payload
    /// begins with the request's id.
    enum class FrameType : std::uint32_t { eager, granted, credit, request, cross_memory, mapped, grant, done };

    struct Header {
        // Word by word, since a wider load would have to wait for the stores that have just made these.
        static Header of(const FrameHeader& words) noexcept {
            const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
            return {{words[0], words[1], low(words[2]), low(words[2] >> 32)},
                    low(words[3]),
                    FrameType{low(words[3] >> 32)}};
        }

        FrameHeader words() const noexcept {
            return {envelope.set, envelope.digest, envelope.sequence | std::uint64_t{envelope.step} << 32,
                    credit | static_cast<std::uint64_t>(type) << 32};
        }

        Envelope envelope;
        std::uint32_t credit;
        FrameType type;
    };

    /// A frame that came before its receive. It sits at the start of `block`, with the payload behind it.
    struct alignas(64) Unexpected {
        Header header;
        std::size_t size;
        BlockPool::Block block;
        Unexpected* next = nullptr;
    };

    struct Route {
        Transport* transport;
        std::vector<int> watched{};  ///< Peers from which a frame is awaited.
        std::vector<int> pending{};  ///< Peers to which a frame is yet to be written.
        bool may_be_busy = false;    ///< The transport has been used since it was last found idle.

        bool is_busy() { return may_be_busy = may_be_busy && transport->busy(); }
    };

    struct Peer {
        Route* route = nullptr;
        std::size_t max_payload = 0;
        Queue<Transfer> sends;
        Queue<Transfer> receives;
        Queue<Unexpected> unexpected;
        std::uint32_t budget = 0;
        std::uint32_t credit = 0;  ///< Due to the peer.
        int blocked_sends = 0;     ///< Sends that wait for credit or a grant.
        int answers_due = 0;       ///< Answers to requests that are yet to be sent.
        int missed_pings = 0;
        ZeroCopy* zero_copy = nullptr;
        bool allows_cross_memory = true;  ///< The peer has not yet failed to read this rank's memory.
        bool watched = false;
        bool pending = false;
        bool heard = false;  ///< More credit may be waiting in the transport.
        bool gone = false;
    };

    enum class Push : std::uint8_t { finished, blocked, no_room };
    enum class Applied : std::uint8_t { unfinished, finished, failed };

    void on_frame(int peer, const FrameHeader& frame, std::span<const std::byte> payload) override;
    void on_broken(int peer, std::string_view reason) override;

    bool write(int peer, FrameType type, const Envelope& envelope, std::span<const std::byte> payload = {});
    Push push(Transfer& send);
    void write_pending(Route& route);
    bool write_pending(int peer);
    Applied apply(Transfer& receive, const Header& header, std::span<const std::byte> payload);
    Applied apply_unexpected(Transfer& receive);
    void fail(Transfer& transfer, TransferError::Cause cause, std::uint64_t digest = 0) noexcept;
    void keep_unexpected(int peer, const FrameHeader& frame, std::span<const std::byte> payload);
    void drop(int peer, const Header& header, std::size_t size);
    void release(int peer, Unexpected& unexpected) noexcept;
    void return_credit(int peer, const Header& header, std::size_t size);
    void watch(int peer);
    void begin_watching(int peer);
    void mark_pending(int peer);
    void prune(Route& route);
    template <class Test>
    void drop_unexpected(std::span<const int> peers, Test test);
    bool is_refused(const Envelope& envelope) const;
    std::uint32_t charge(std::size_t size) const noexcept;

    // In rendezvous.cpp.
    template <class Control>
    bool write_control(FrameType type, const Transfer& transfer, const Control& control);
    Push request(Transfer& send);
    std::optional<Push> offer(Transfer& send);
    void on_request(Transfer& receive, FrameType type, std::span<const std::byte> control);
    bool read_mapped(Transfer& receive, const MappedRange& range);
    void answer(Transfer& receive);
    void on_answer(Peer& from, FrameType type, std::span<const std::byte> control);
    void set_rendezvous(Transfer& send, Transfer::Rendezvous rendezvous) noexcept;

    BlockPool& pool_;
    std::uint32_t budget_;
    std::uint32_t least_charge_;
    std::vector<Route> routes_;  // has room for all, so that none moves
    std::vector<Peer> peers_;
    MessageLog message_log_;
    std::unordered_map<std::uint64_t, std::optional<std::uint32_t>> horizons_;  // of failed sets; none if discarded
    std::deque<std::uint64_t> discarded_;
    std::vector<BrokenConnection> broken_connections_;
    std::uint64_t last_request_id_ = 0;
    bool advanced_ = false;  // in this call of `poll`
};

}  // namespace tutti::detail
