// Turns the transports' frames into messages: it cuts sends into frames, matches frames to receives, and holds back a
// sender that runs ahead.
//
// All sets share one queue of frames to each peer, so a frame that nobody expects yet must be taken out and kept, or it
// would hold up the other sets. Two rules bound what is kept:
//
//  - A sender has a budget for each peer. Each frame is charged to it, and the peer returns the charge as credit once
//    the frame has reached its receive.
//  - A message that finds the budget spent sends a request. The peer grants it once the receive is posted, and the rest
//    of the message goes free of charge. So a set that has used up the budget slows no other set by more than that.
//
// A request to a neighbour can offer the message itself, as a window or as a loan. The neighbour then takes it straight
// from the sender's memory and returns the offer, or, where the system forbids that, grants the request as usual.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/queue.hpp"
#include "transport/messaging/block_pool.hpp"
#include "transport/messaging/message_log.hpp"
#include "transport/messaging/transfer.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

class Matcher final : FrameSink {
public:
    struct Breakage {
        int peer;
        std::string reason;
    };

    /// `transport_of` is by world rank, and null for one that is not reached. The transports outlive the exchange.
    /// It is one of so many `rails`.
    Matcher(std::span<Transport* const> transport_of, BlockPool& pool, std::size_t rails = 1);
    ~Matcher();

    /// Makes `transport` the way to a peer that had none.
    void connect(int peer, Transport& transport);

    bool reaches(int peer) const noexcept { return peers_[peer].route != nullptr; }

    /// How many bytes may go to a peer before their receives are posted.
    std::size_t budget() const noexcept { return budget_; }

    /// Each returns true if the transfer has finished at once. Otherwise its owner hears of it, and it stays where it
    /// is until then or until `cancel`. Messages with the same envelope match in order.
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

    /// Pings the peers that are awaited. One that has left `most_missed` calls in a row unanswered is a breakage.
    void ping_awaited(int most_missed);

    /// Takes in what `peer` has sent, and nothing after that. Transfers that need more of it hit a transfer error, now
    /// and later.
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

    std::vector<Breakage> take_breakages() { return std::exchange(breakages_, {}); }

private:
    /// The first two carry a message's bytes, and `credit` nothing. The payloads of the others begin with a ticket,
    /// which ties an answer to its request.
    enum class Purpose : std::uint32_t { charged, granted, credit, request, loan, window, grant, returned };

    struct Header {
        // Word by word, since a wider load would have to wait for the stores that have just made these.
        static Header of(const FrameHeader& words) noexcept {
            const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
            return {
                {words[0], words[1], low(words[2]), low(words[2] >> 32)}, low(words[3]), Purpose{low(words[3] >> 32)}};
        }

        FrameHeader words() const noexcept {
            return {envelope.set, envelope.digest, envelope.sequence | std::uint64_t{envelope.step} << 32,
                    credit | static_cast<std::uint64_t>(purpose) << 32};
        }

        Envelope envelope;
        std::uint32_t credit;
        Purpose purpose;
    };

    /// A frame that came before its receive. It sits at the start of `block`, with the payload behind it.
    struct alignas(64) Early {
        Header header;
        std::size_t size;
        BlockPool::Block block;
        Early* next = nullptr;
    };

    struct Route {
        Transport* transport;
        std::vector<int> watched{};  ///< Peers from which a frame is awaited.
        std::vector<int> owed{};     ///< Peers to which a frame is yet to be written.
        bool may_be_busy = false;    ///< The transport has been used since it was last found idle.

        bool is_busy() { return may_be_busy = may_be_busy && transport->busy(); }
    };

    struct Peer {
        Route* route = nullptr;
        std::size_t max_payload = 0;
        Queue<Transfer> sends;
        Queue<Transfer> receives;
        Queue<Early> early;
        std::uint32_t budget = 0;
        std::uint32_t credit = 0;  ///< Due to the peer.
        int starving = 0;          ///< Sends that wait for credit or a grant.
        int answers_due = 0;       ///< Grants, and loans to return.
        int missed_pings = 0;
        ZeroCopy* zero_copy = nullptr;
        bool borrows = true;  ///< It has refused no loan.
        bool watched = false;
        bool owed = false;
        bool heard = false;  ///< More credit may be waiting in the transport.
        bool gone = false;
    };

    enum class Push : std::uint8_t { finished, starved, no_room };
    enum class Applied : std::uint8_t { unfinished, finished, failed };

    void on_frame(int peer, const FrameHeader& frame, std::span<const std::byte> payload) override;
    void on_broken(int peer, std::string_view reason) override;

    bool write(int peer, Purpose purpose, const Envelope& envelope, std::span<const std::byte> payload = {});
    Push push(Transfer& send);
    void write_owed(Route& route);
    bool write_owed(int peer);
    Applied apply(Transfer& receive, const Header& header, std::span<const std::byte> payload);
    Applied apply_early(Transfer& receive);
    void error(Transfer& transfer, TransferError::Cause cause, std::uint64_t digest = 0) noexcept;
    void keep(int peer, const FrameHeader& frame, std::span<const std::byte> payload);
    void drop(int peer, const Header& header, std::size_t size);
    void release(int peer, Early& early) noexcept;
    void repay(int peer, const Header& header, std::size_t size);
    void watch(int peer);
    void begin_watching(int peer);
    void owe(int peer);
    void prune(Route& route);
    template <class Test>
    void drop_early(std::span<const int> peers, Test test);
    bool is_refused(const Envelope& envelope) const;
    std::uint32_t charge(std::size_t size) const noexcept;

    // In requests.cpp.
    template <class Note>
    bool write_note(Purpose purpose, const Transfer& transfer, const Note& note);
    Push request(Transfer& send);
    std::optional<Push> offer(Transfer& send);
    void on_request(Transfer& receive, Purpose purpose, std::span<const std::byte> note);
    bool take_zero_copy(Transfer& receive, const MappedRange& window);
    void answer(Transfer& receive);
    void on_answer(Peer& from, Purpose purpose, std::span<const std::byte> note);
    void set_rendezvous(Transfer& send, Transfer::Rendezvous rendezvous) noexcept;

    BlockPool& pool_;
    std::uint32_t budget_;
    std::uint32_t least_charge_;
    std::vector<Route> routes_;  // has room for all, so that none moves
    std::vector<Peer> peers_;
    MessageLog message_log_;
    std::unordered_map<std::uint64_t, std::optional<std::uint32_t>> horizons_;  // of failed sets; none if discarded
    std::deque<std::uint64_t> discarded_;
    std::vector<Breakage> breakages_;
    std::uint64_t last_ticket_ = 0;
    bool advanced_ = false;  // in this call of `poll`
};

}  // namespace tutti::detail
