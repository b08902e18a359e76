#pragma once

#include "actors/sets/lane.hpp"

namespace tutti::detail {

class SetActor;

/// Keeps the deadlines of a set's collectives, and a `WaitWatcher` on each lane that waits. It fails the set when a
/// wait can no longer end, for the reasons that no transfer would notice.
class SetWaits {
public:
    SetWaits(RankContext& context, SetActor& set) noexcept : context_(context), set_(set) {}

    /// Returns when the next tick is due at the latest. It looks at an operation that is not first on its lane only if
    /// that is new, or if the earliest deadline that it has seen is past.
    RunTime on_tick();

    void on_absent(const Absent& absent);
    void on_aborted(const Fault& fault) { abort_ = fault; }

    /// `peer` has made another call than the first of `lane`. The coordinator is to find out how they differ.
    void on_mismatch(Lane& lane, int peer);

private:
    class Subject;

    Lane::Stall& stall_of(Lane& lane) const;
    void watch_deadlines(Lane& lane);
    void watch_collective(Lane& lane);

    RankContext& context_;
    SetActor& set_;
    RunTime next_deadline_ = RunTime::max();
    std::optional<Fault> abort_;
};

}  // namespace tutti::detail
