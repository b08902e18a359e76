#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "actors/diagnostics/unreceived.hpp"
#include "actors/sets/set_actor.hpp"

namespace tutti::detail {

/// The sets that this rank is a member of, from their making until a while after their end. It routes the
/// coordinator's messages to them. The engine lock is held.
class Sets {
public:
    explicit Sets(RankContext& context) : context_(context) {}

    SetActor& open(SetId id, std::shared_ptr<const Membership> membership);

    /// The program has dropped its last handle. The set is freed once its operations have ended.
    void close(SetId id);

    /// The program will never open this set, though the other members may have.
    void discard_unopened(SetId id, const std::vector<int>& possible_members);

    void on_tick();
    void on_leaving(bool spares_recent = false);  ///< See `SetMessages::on_leaving`.
    void on_gone(const Gone& gone);
    void on_failed(const SetFailed& failed);
    void on_absent(const Absent& absent);
    void on_inquire(const Inquire& inquiry);

    /// Those that the program has dropped or forgone lately.
    std::vector<SetId> closed() const;

    /// A shrink of `set` has left these `survivors`. Nobody need look any more at the failures that led to it.
    void recover(SetId set, const std::vector<int>& members, const std::vector<int>& survivors);

    /// How many ranks the shrinks have left out.
    std::size_t left_out() const noexcept { return left_out_.size(); }

    /// Fails the sets that have `member`, or all, and those that are opened later too.
    void fail_all(const Fault& fault, std::optional<int> member = std::nullopt);
    void abort_all();

    /// See `SetActor::halt`.
    void halt(const Fault& fault, const std::shared_ptr<Failure>& failure) noexcept;

    std::vector<SetRecord> final_records();

    /// This rank's launch order, for the coordinator to compare with the others'.
    CallOrder order() const;

    /// It refers to the sets, so it is to be used at once.
    FlightRecord flight_record();

    /// What the rank is doing now, in words that follow "rank 3 is ".
    std::string activity();

    bool has_failures() const;

    /// A failure of some set that no future has thrown, or else a message that nobody received. Null if there is none.
    std::shared_ptr<Failure> unseen_failure() const;

    std::optional<Fault> unreceived_message() const;
    UnreceivedMessages& unreceived() noexcept { return unreceived_; }

private:
    /// What is left of a closed set, since other members may still be in it.
    struct ClosedSet {
        SetId id;
        std::shared_ptr<const Membership> membership;
        History history;
        History messages;
    };

    struct Unseen {
        SetId id;
        std::shared_ptr<const Membership> membership;
        std::shared_ptr<Failure> failure;
    };

    bool is_recovered(SetId id, const std::vector<int>& members) const;

    void free_closed(SetActor& set);
    void keep_unseen(const SetActor& set);

    RankContext& context_;
    UnreceivedMessages unreceived_{context_.engine.rails().messenger(), context_.rank,
                                   static_cast<int>(context_.ranks.size()), context_.departures};
    std::map<SetId, SetActor> open_;
    std::set<SetId> closing_;
    std::deque<ClosedSet> closed_;
    std::deque<SetId> forgone_;
    std::map<SetId, SetFailed> unopened_failures_;  // failures of sets that are not open yet, or not any more
    std::set<SetId> closed_after_failure_;
    std::vector<Unseen> unseen_;  // of closed sets
    std::size_t unseen_when_pruned_ = 0;
    std::set<SetId> recovered_;
    std::set<int> left_out_;
    std::vector<std::pair<Fault, std::optional<int>>> permanent_faults_;
};

}  // namespace tutti::detail
