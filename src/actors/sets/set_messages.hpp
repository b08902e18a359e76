#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "actors/sets/lane.hpp"
#include "actors/sets/message_waits.hpp"
#include "collectives/operations/history.hpp"

namespace tutti::detail {

/// A set's sends and receives. The rank's `Messenger` matches them, and delivers most. The bytes of a pair that it
/// leaves to its owners, because they are many or on a device, move on a lane that the pair has to itself.
class SetMessages final : MessageOwner, Resumable {
public:
    /// The broadcast that moves the bytes of a pair.
    static constexpr const char* paired_algorithm = "binomial";

    /// `seed` is a digest of what the members must agree on about the set itself.
    SetMessages(RankContext& context, SetId id, const Membership& membership, std::uint64_t seed,
                SetActor& set) noexcept
        : context_(context), id_(id), membership_(membership), seed_(seed), set_(set) {}
    SetMessages(const SetMessages&) = delete;
    ~SetMessages() { context_.engine.withdraw(*this); }

    /// For a call that repeats the one with the signature `first`. Returns false, and does nothing, if it has to wait.
    bool try_at_once(const Call& call, CallerMark mark, const Signature& first);

    /// Gives `operation` its signature and its label. `start` follows. `first` is as above, or null.
    void assign(const Call& call, Operation& operation, CallerMark mark, const Signature* first);
    void start(Operation& operation);

    /// Ends a receive that no message has matched, and says whether it did.
    bool cancel(Operation& operation);

    /// Takes out all operations. Nothing here touches their buffers any more.
    Queue<Operation> cut() noexcept;

    void on_done(Operation& operation) noexcept;

    /// Returns when the next tick is due at the latest.
    RunTime on_tick();
    bool needs_ticks() const noexcept { return !waits_.empty(); }

    /// A member is no longer in the job.
    void on_gone(const Gone& gone) noexcept;

    /// Ends the receives that would otherwise keep the rank from leaving for ever. With `spares_recent`, those that
    /// have started since the last call go on.
    void on_leaving(bool spares_recent);

    template <class Visit>
    void for_each(Visit visit) const {
        for (const Operation::MessagePart& message : unfinished_) visit(message.operation);
    }

    /// Null if none is unfinished.
    const Operation* oldest() const noexcept { return unfinished_.empty() ? nullptr : &unfinished_.front().operation; }

    /// For the flight record. It also takes the calls that failed at once, which have no place in the set's order.
    History& log() noexcept { return log_; }

private:
    /// The two ends of a message as a set, with the sender first.
    struct Pair {
        Pair(Engine& engine, Membership two, SetActor& set) noexcept
            : membership(std::move(two)), lane(engine, membership, 0, set) {}

        Membership membership;
        Lane lane;
    };

    struct PeerLanes {
        std::list<Pair> pairs;
        std::vector<Lane*> idle;  ///< Has room for all, so that ending an operation allocates nothing.
    };

    MessageLabel label_of(const Call& call, const Signature& signature, CallerMark mark) const noexcept {
        return {id_, seed_ + signature.digest() + mark.word(), call.tag};
    }

    int peer_of(const Call& call) const noexcept {
        return call.root == any_rank ? any_peer : membership_.members[call.root];
    }

    void on_outcome(MessageEnd& end) noexcept override;
    void resume() override;
    void conclude(Operation& operation);
    void move_on_lane(Operation& operation);
    Lane& idle_lane(bool receives, int peer);
    void end_alone(Operation& operation, const Fault& fault);
    void check_peers(Operation& operation);
    const Gone* missing_peer(const Operation& operation) const;

    RankContext& context_;
    SetId id_;
    const Membership& membership_;
    std::uint64_t seed_;
    SetActor& set_;
    History log_{0};
    List<Operation::MessagePart, &Operation::MessagePart::in_set> unfinished_;
    Queue<Operation> with_outcome_;
    std::map<std::pair<bool, int>, PeerLanes> lanes_;  // by whether they receive, and by peer
    MessageWaits waits_{context_, set_};
    std::uint64_t end_at_leaving_ = 0;  // of the log, at the last `on_leaving`
    int departed_ = 0;
    std::optional<int> missed_by_any_;  // the member whose departure ends the receives from any rank
    bool has_new_departure_ = false;

    // A receive that ends before the rank's next call was awaited, and so are the next ones likely to be. They look for
    // their messages before they are posted. Only so many do, since that would hold up the send of an exchange.
    static constexpr int most_due_receives = 64;
    int due_receives_ = 0;
};

}  // namespace tutti::detail
