#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "actors/sets/sets.hpp"

namespace tutti::detail {

/// A rank's unfinished calls of `shrink` and `admit`. One ends only by the coordinator's decision, or its loss. Even a
/// time-out or an abort just asks it to fail the call, so that no member can get a set which another has given up.
class ReconfigurationCalls {
public:
    /// Without a coordinator the job has one rank.
    ReconfigurationCalls(RankContext& context, Sets& sets, bool has_coordinator) noexcept
        : context_(context), sets_(sets), has_coordinator_(has_coordinator) {}

    /// `set` stays open and `outcome` stays where it is until the call has finished. `options` are for newcomers.
    Completion* start(SetActor& set, const Call& call, std::vector<int> options, Reconfigured& outcome);

    bool is_idle() const noexcept { return pending_.empty(); }

    void on_tick();
    void on_reconfigured(const Reconfigured& outcome);
    void on_absent(const Absent& absent);
    void on_waiting(const ReconfigureWaiting& waiting);
    void on_coordinator_lost(const Fault& fault);
    void abort_all();

    /// Fails all calls. The rank is out of the job, so it need not ask the coordinator.
    void halt(const std::shared_ptr<Failure>& failure) noexcept;

private:
    class Pending;

    void decide_alone(Pending& call);
    void give_up(Pending& call, const Fault& fault);
    void end(Pending& call, std::shared_ptr<Failure> failure) noexcept;

    RankContext& context_;
    Sets& sets_;
    bool has_coordinator_;
    std::optional<Fault> coordinator_loss_;
    std::map<SetId, Pending*> pending_;  // by successor; their futures own them
};

}  // namespace tutti::detail
