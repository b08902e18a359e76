// Carries the program's sends and receives over the first rail.
//
// A sender writes its messages to one peer one after another, so they are matched in order. It has a budget of bytes
// for each peer, which bounds what the peer has to keep, and which the peer returns as credit. A message goes in one of
// three ways:
//
//  - Within the budget it goes at once, and its send ends whether or not the receive is posted.
//  - If the budget is spent, only an announcement goes, which takes the message's place in the order. The bytes follow
//    as soon as there is credit, or the receiver accepts them because it has a receive.
//  - A message that is larger than the whole budget, or is on a device, is announced too. Once it is accepted, the two
//    ends are paired, and their owners move the bytes with what suits large data: segments, rails, zero-copy or a GPU.
//
// Two ranks that exchange long messages would each copy twice. Where the transport prefers cross-memory attach, a
// sender that awaits a long message therefore *offers* its own. The receiver answers as soon as it sees the offer: it
// reads the bytes in place if it has a receive, and otherwise asks for them in frames.
#pragma once

#include <memory_resource>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/node_pool.hpp"
#include "transport/messaging/frame.hpp"
#include "transport/messaging/match_table.hpp"
#include "transport/messaging/message_log.hpp"

namespace tutti::detail {

class Matcher;

class Messenger {
public:
    using ValueTypes = std::set<std::string, std::less<>>;

    Messenger(Matcher& matcher, BlockPool& pool, std::size_t peers);
    Messenger(const Messenger&) = delete;
    ~Messenger();

    /// How many bytes may go to a peer before their receives are posted. No message counts as less than `least_charge`.
    std::size_t budget() const noexcept { return budget_; }
    static constexpr std::uint32_t least_charge = 128;

    /// Replaces the default, which depends on the number of ranks. All ranks do so alike, before their first message.
    void set_budget(std::size_t bytes) noexcept;

    /// The end's owner is told its outcome, perhaps from inside the call. The end must not move until then, or until
    /// `cancel`. An end whose peer is gone stays pending.
    void send(MessageEnd& end);
    void receive(MessageEnd& end);

    /// A message of one frame needs no end if nothing makes it wait. These two return false, and do nothing, if
    /// something would, or if the next message from `peer` is not exactly this one. The second may spin for a moment.
    bool send_at_once(int peer, const MessageLabel& label, std::span<const std::byte> bytes);
    bool receive_at_once(int peer, const MessageLabel& label, std::span<std::byte> bytes);

    /// From now on the end is not touched. Only a receive that is `posted` can be cancelled without harm to its set.
    void cancel(MessageEnd& end) noexcept;

    /// Whether `send` waits because earlier messages have spent the budget.
    bool is_held_back(const MessageEnd& send) const noexcept {
        return send.stage == MessageEnd::Stage::announced && !needs_pairing(send);
    }

    /// The tag of a message of `set` that has come from `peer`, or from any, and that no receive has taken.
    std::optional<int> unreceived_tag(std::uint64_t set, int peer) const noexcept;

    /// The messages that have come and that no receive has taken, whether they are kept or were dropped.
    std::vector<MessageLog::Entry> unreceived() const;

    /// The types of all values that have come from `peer`.
    const ValueTypes& value_types_from(int peer) const noexcept { return peers_[peer].types_received; }

    const MessageLog& log() const noexcept { return log_; }

    // For the matcher.

    void on_frame(int peer, const FrameLabel& frame, std::span<const std::byte> payload);

    /// Returns true once nothing is left to write to `peer`.
    bool write_pending(int peer);

    /// Drops the messages of `set` that wait for a receive.
    void drop_messages(std::uint64_t set);

private:
    struct Announcement {
        std::uint64_t size = 0;
        std::uint32_t needs_pairing = 0;
        std::uint32_t is_on_device = 0;
    };

    struct Peer {
        // To the peer.
        List<MessageEnd> sends;      ///< Those that can be written, in order.
        List<MessageEnd> held_back;  ///< Announced ones that credit would release.
        std::uint32_t budget = 0;
        ValueTypes types_sent;

        // From the peer.
        List<MessageEnd> accepting;           ///< Receives whose acceptance is yet to be written.
        std::vector<std::uint32_t> declined;  ///< The numbers of offers that have no receive, and no answer yet.
        int long_receives = 0;                ///< Those that are posted, and long enough for an offer.
        IncomingMessage* arriving = nullptr;  ///< To which `more_data` belongs.
        std::uint32_t credit = 0;
        std::size_t announced = 0;  ///< Messages that the peer holds back.
        ValueTypes types_received;
    };

    static std::uint64_t key_of(int peer, std::uint32_t number) noexcept {
        return std::uint64_t{static_cast<std::uint32_t>(peer)} << 32 | number;
    }

    static Envelope envelope_of(const MessageLabel& label, std::size_t size) noexcept {
        return {label.set, label.digest, static_cast<std::uint32_t>(label.tag), static_cast<std::uint32_t>(size)};
    }

    static std::uint32_t charge_for(std::size_t size) noexcept {
        return std::max(static_cast<std::uint32_t>(size), least_charge);
    }

    bool needs_pairing(const MessageEnd& send) const noexcept { return send.is_on_device || send.size > budget_; }
    bool is_long(const MessageEnd& end) const noexcept { return end.size >= least_offered_ && !end.keeps; }
    void set_stage(MessageEnd& end, MessageEnd::Stage stage) noexcept;
    void conclude(MessageEnd& end, MessageEnd::Outcome outcome) noexcept;

    // In sending.cpp.
    std::size_t frame_bytes(int peer) const noexcept;
    bool write_sends(int peer);
    bool write(MessageEnd& send);
    bool write_bytes(MessageEnd& send, FrameType type, const Envelope& envelope);
    bool write_value_type(const MessageEnd& send);
    bool announce(MessageEnd& send);
    bool offer(MessageEnd& send);
    void await_answer(MessageEnd& send, MessageEnd::Stage stage);
    void end_offer(MessageEnd& send) noexcept;
    void release(MessageEnd& send, std::uint32_t charge);
    void release_what_fits(int peer);
    void on_acceptance(int peer, std::uint32_t number, Acceptance acceptance);
    void on_credit(int peer, std::uint32_t amount);

    // In receiving.cpp.
    void on_message(int peer, const Envelope& envelope, std::span<const std::byte> payload);
    void on_announcement(int peer, const Envelope& envelope, std::span<const std::byte> payload);
    void on_offer(int peer, const Envelope& envelope, std::span<const std::byte> payload);
    IncomingMessage& add_announced(int peer, const Envelope& envelope, const Announcement& announcement);
    void on_value_type(int peer, std::span<const std::byte> payload);
    void on_announced_data(int peer, std::uint32_t number, std::uint32_t charge);
    void dispatch(IncomingMessage& message, MessageEnd* receive);
    bool admit(MessageEnd& receive, int peer, std::uint64_t digest, std::size_t size) noexcept;
    void match(IncomingMessage& message, MessageEnd& receive);
    void store(int peer, std::span<const std::byte> bytes);
    void deliver(IncomingMessage& message);
    void end_announcement(IncomingMessage& message) noexcept;
    void destroy(IncomingMessage& message);
    bool is_credit_due(const Peer& from) const noexcept;
    void add_credit(int peer, std::uint32_t amount);
    bool write_answers(int peer);

    Matcher& matcher_;
    BlockPool& pool_;
    std::uint32_t budget_ = 0;
    std::size_t least_offered_ = 0;
    std::vector<Peer> peers_;
    MessageLog log_;
    NodePool memory_;
    std::pmr::polymorphic_allocator<> allocator_{&memory_};
    MatchTable table_{memory_};
    std::pmr::unordered_map<std::uint64_t, MessageEnd*> announced_sends_{&memory_};  // both by `key_of`
    std::pmr::unordered_map<std::uint64_t, IncomingMessage*> announced_messages_{&memory_};
};

}  // namespace tutti::detail
