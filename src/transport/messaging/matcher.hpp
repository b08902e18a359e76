// Turns the transports' frames into transfers: it cuts sends into frames, matches frames to receives, and holds back a
// sender that runs ahead. The program's own messages are matched by the `Messenger`, whose frames pass through here.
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
// Between hosts it can offer a remote read in the same way, which the receiver answers once the read has ended.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/list.hpp"
#include "base/tree.hpp"
#include "transport/messaging/block_pool.hpp"
#include "transport/messaging/envelope_queue.hpp"
#include "transport/messaging/frame.hpp"
#include "transport/messaging/transfer.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

class Messenger;

class Matcher final : FrameSink {
public:
    struct BrokenConnection {
        int peer;
        std::string reason;
        bool is_tampered = false;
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

    /// A message of one frame needs no transfer if nothing makes it wait. These two return false, and do nothing, if
    /// something would. `store(bytes)` gets the whole message. No receive with the same envelope may be posted.
    bool send_at_once(int peer, const Envelope& envelope, std::span<const std::byte> bytes, Protocol protocol);

    template <class Store>
    bool receive_at_once(int peer, const Envelope& envelope, std::size_t size, Store store) {
        Peer& from = peers_[peer];
        if (!from.unexpected.empty() || !take_frame(peer, FrameType::eager, envelope, size, store)) return false;
        from.credit += charge(size);
        if (from.credit >= budget_ / 2) [[unlikely]]
            write_credit(peer);
        return true;
    }

    /// From now on the transfer's memory is not touched. Does nothing if it has ended.
    void cancel(Transfer& transfer) noexcept;

    /// Moves some frames. Returns false if nothing happened. Only transports with work are looked at, unless `all`.
    bool poll(bool all);

    /// See `Transport`.
    bool busy();
    bool arm();
    void disarm();
    bool flush();

    /// Whether no transfer and no end of a message is unfinished.
    bool is_idle() const noexcept { return waits_for_any_ == 0 && std::ranges::none_of(peers_, &Peer::is_awaited); }

    /// Pings the peers that are awaited, and those that have been sent messages, since a receive from any peer pings
    /// nobody. A connection is broken after `most_missed` unanswered calls in a row.
    /// A miss does not count if `is_excused` says so of the peer.
    void ping_awaited(int most_missed, const std::function<bool(int)>& is_excused);

    /// Takes in what `peer` has sent, and nothing after that. Transfers that need more of it fail, now and later.
    void peer_gone(int peer);

    /// Drops the messages of `set`, and its other frames from sequence number `horizon` on, now and later.
    void refuse(std::uint64_t set, std::uint32_t horizon, std::span<const int> members);

    /// Drops the frames of `set`, now and until many more sets have been discarded.
    void discard(std::uint64_t set, std::span<const int> members);

    /// Takes in what has come from any peer, awaited or not.
    void take_in_all();

    std::vector<BrokenConnection> take_broken_connections() { return std::exchange(broken_connections_, {}); }

    // For the messenger.

    void attach(Messenger& messenger) noexcept { messenger_ = &messenger; }
    std::size_t max_payload(int peer) const noexcept { return peers_[peer].max_payload; }
    std::size_t pipelined_payload(int peer) const noexcept { return peers_[peer].pipelined_payload; }
    bool refuses_messages(std::uint64_t set) const { return horizons_.contains(set); }
    bool prefers_cross_memory(int peer) {
        return peers_[peer].allows_cross_memory && peers_[peer].route->transport->prefers_cross_memory(peer);
    }
    void on_cross_memory_refused(int peer) noexcept { peers_[peer].allows_cross_memory = false; }
    void ask_to_poll(int peer) { peers_[peer].route->transport->ask_to_poll(peer); }

    /// Returns false if the transport has no room.
    bool write(int peer, FrameType type, const Envelope& envelope, std::span<const std::byte> payload = {});

    /// Gives `store` the payload of the next frame from `peer`, if the transport shows it, and it is exactly this one.
    template <class Store>
    bool take_frame(int peer, FrameType type, const Envelope& envelope, std::size_t size, Store store) {
        Peer& from = peers_[peer];
        Transport& transport = *from.route->transport;
        const FrameView frame = transport.peek(peer);
        if (frame.header == nullptr) return false;
        const FrameLabel label = FrameLabel::of(*frame.header);
        if (label.type != type || !label.envelope.is_exactly(envelope) || frame.payload.size() != size || from.gone)
            return false;
        from.budget += label.credit;
        from.heard = from.route->may_be_busy = true;
        store(frame.payload);
        transport.pop(peer);
        return true;
    }

    bool is_gone(int peer) const noexcept { return peers_[peer].gone; }

    /// Makes each `poll` try to write what is due to `peer`, until that has succeeded.
    void mark_pending(int peer);

    /// Counts the waits for frames from `peer`, or from `any_peer`, that have no transfer.
    void add_waits(int peer, int change);

    /// Takes in some frames from each peer, awaited or not.
    void poll_every_peer();

private:
    /// A frame that came before its receive. It sits at the start of `block`, with the payload behind it.
    struct alignas(64) Unexpected : FrameLabel {
        std::size_t size;
        BlockPool::Block block;
        Unexpected* next = nullptr;
        TreeHook in_tree{};
    };

    struct Route {
        Transport* transport;
        std::vector<int> peers{};
        std::vector<int> watched{};  ///< Peers from which a frame is awaited.
        std::vector<int> pending{};  ///< Peers to which a frame is yet to be written.
        bool may_be_busy = false;    ///< The transport has been used since it was last found idle.

        bool is_busy() { return may_be_busy = may_be_busy && transport->busy(); }
    };

    using SendsByRequest =
        Tree<Transfer, &Transfer::in_tree, MemberKey<Transfer, std::uint64_t, &Transfer::request_id>>;

    /// The unfinished sends to one peer, by what they wait for. A poll then tries only the first of each kind.
    struct WaitingSends {
        /// Each takes `send` from wherever it is. `file` puts it where its `rendezvous` says.
        void file(Transfer& send) noexcept;
        void remove(Transfer& send) noexcept;

        /// Null if there is none.
        Transfer* any() noexcept;

        std::size_t count = 0;
        List<Transfer> writable;     ///< For room in the transport.
        List<Transfer> unrequested;  ///< For credit, or else to write their requests.
        SendsByRequest requested;    ///< For credit, or for a grant.
        SendsByRequest offered;      ///< For an answer.
    };

    struct Peer {
        bool is_awaited() const noexcept { return !receives.empty() || sends.count > 0 || waits > 0; }

        Route* route = nullptr;
        std::size_t max_payload = 0;
        std::size_t pipelined_payload = 0;
        WaitingSends sends;
        EnvelopeQueue<Transfer> receives;
        EnvelopeQueue<Unexpected> unexpected;
        List<Transfer> answers_due;  ///< Receives whose answers to requests are yet to be written.
        std::uint32_t budget = 0;
        std::uint32_t credit = 0;  ///< Due to the peer.
        int waits = 0;             ///< Sends that wait for credit or a grant, and the messenger's waits.
        int missed_pings = 0;
        std::uint64_t messages_pinged = 0;     ///< How many had been sent before the last ping,
        std::uint64_t messages_confirmed = 0;  ///< and before the last ping that was answered.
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
    void on_tampered(int peer, std::string_view reason) override;

    void on_other_frame(int peer, const FrameHeader& frame, std::span<const std::byte> payload);
    Push push(Transfer& send);
    Push push_gathered(Transfer& send);
    template <bool Gathers>
    Push push_frames(Transfer& send);
    static bool may_offer(const Peer& to, const std::byte* data) noexcept;
    void add_waiting(Transfer& send);
    template <class Sends>
    void push_from(Sends& sends);
    void write_pending(Route& route);
    bool write_pending(int peer);
    void write_credit(int peer);
    Applied apply(Transfer& receive, const FrameLabel& header, std::span<const std::byte> payload);
    Applied apply_unexpected(Transfer& receive);
    void fail(Transfer& transfer, TransferError::Cause cause, std::uint64_t digest = 0) noexcept;
    void keep_unexpected(int peer, const FrameHeader& frame, std::span<const std::byte> payload);
    void release(int peer, Unexpected& unexpected) noexcept;
    void return_credit(int peer, const FrameLabel& header, std::size_t size);
    void watch(int peer);
    void begin_watching(int peer);
    std::span<const int> awaited_peers(Route& route);
    template <class Test>
    void drop_unexpected(std::uint64_t set, std::span<const int> peers, Test test);
    bool is_refused(const Envelope& envelope) const;
    std::uint32_t charge(std::size_t size) const noexcept;

    // In rendezvous.cpp.
    template <class Control>
    bool write_control(FrameType type, const Transfer& transfer, const Control& control);
    Push request(Transfer& send);
    std::optional<Push> offer(Transfer& send);
    void on_request(Transfer& receive, FrameType type, std::span<const std::byte> control);
    bool read_mapped(Transfer& receive, const MappedRange& range);
    bool start_remote_read(Transfer& receive, std::span<const std::byte> description);
    void on_read(void* token, std::span<const std::byte> bytes) override;
    void owe_answer(Transfer& receive, bool has_read);
    bool answer(Transfer& receive);
    void on_answer(Peer& from, FrameType type, std::span<const std::byte> control);
    void set_rendezvous(Transfer& send, Transfer::Rendezvous rendezvous) noexcept;

    BlockPool& pool_;
    std::uint32_t budget_;
    std::uint32_t least_charge_;
    std::vector<Route> routes_;  // has room for all, so that none moves
    std::vector<Peer> peers_;
    Messenger* messenger_ = nullptr;  // only the first rail has one
    int waits_for_any_ = 0;
    std::unordered_map<std::uint64_t, std::optional<std::uint32_t>> horizons_;  // of failed sets; none if discarded
    std::deque<std::uint64_t> discarded_;
    std::vector<BrokenConnection> broken_connections_;
    std::uint64_t last_request_id_ = 0;
    bool advanced_ = false;  // in this call of `poll`
};

}  // namespace tutti::detail
