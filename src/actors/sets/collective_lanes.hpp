#pragma once

#include <map>
#include <memory>
#include <vector>

#include "actors/sets/lane.hpp"
#include "collectives/operations/history.hpp"

namespace tutti::detail {

/// Orders a set's collectives: it numbers them, records their signatures, and gives them to the lanes in rotation.
class CollectiveLanes {
public:
    CollectiveLanes(RankContext& context, SetId id, const Membership& membership, SetActor& set) noexcept;

    /// Gives `operation` its sequence number and envelope, and returns the lane that is to run it. `is_alone` says that
    /// the set has no unfinished operation, which saves a search. For `first`, see `History::append`.
    Lane& assign(const Call& call, Operation& operation, CallerMark mark, bool is_alone,
                 const Signature* first = nullptr);

    /// Gives a call of `shrink` or `admit` its place in the set's order, so that a member which makes another call
    /// instead is found out. Until `end_reconfiguration` it counts as unfinished, though it is on no lane.
    std::uint64_t begin_reconfiguration(const Call& call);
    void end_reconfiguration(std::uint64_t sequence, bool has_failed);

    /// The ordinals of the unfinished ones, by sequence number.
    const std::map<std::uint64_t, std::uint64_t>& reconfigurations() const noexcept { return reconfigurations_; }

    /// Counts a call of `shrink`, and returns its number.
    std::uint64_t count_shrink() noexcept { return shrinks_++; }

    /// Of the collectives on the lanes, or else the next sequence number.
    std::uint64_t first_unfinished() const noexcept;

    /// See `Lane::start_held`.
    void start_held();

    const std::vector<std::unique_ptr<Lane>>& lanes() const noexcept { return lanes_; }
    int next_lane() const noexcept { return next_lane_; }
    History& history() noexcept { return history_; }
    const History& history() const noexcept { return history_; }

private:
    void add_lane();
    Lane& take_lane();

    RankContext& context_;
    SetId id_;
    const Membership& membership_;
    SetActor& set_;
    History history_;
    std::vector<std::unique_ptr<Lane>> lanes_;  // each is made when it is first needed
    int next_lane_ = 0;
    std::uint64_t shrinks_ = 0;
    std::map<std::uint64_t, std::uint64_t> reconfigurations_;
};

}  // namespace tutti::detail
