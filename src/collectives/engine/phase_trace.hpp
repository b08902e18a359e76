#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collectives/engine/membership.hpp"
#include "collectives/engine/plan.hpp"
#include "trace/recorder.hpp"

namespace tutti::detail {

/// What a trace calls the tracks of a set's lane.
std::string lane_title(const Membership& set, std::size_t lane);

/// Records in the trace when a segment's data travels inside this rank's host, and when between hosts.
class PhaseTrace {
public:
    /// Null unless the rank traces and the set has both levels.
    static std::unique_ptr<PhaseTrace> make(Recorder* recorder, const Membership& set, std::size_t lane);

    PhaseTrace(Recorder& recorder, std::string group, std::vector<int> neighbours) noexcept
        : recorder_(recorder), group_(std::move(group)), neighbours_(std::move(neighbours)) {}

    /// `steps` are all that the segment has left.
    void begin_round(std::span<const PlanStep> steps);
    void end();

private:
    Recorder& recorder_;
    std::string group_;
    std::vector<int> neighbours_;  // world ranks, ascending
    std::string_view phase_;
    Recorder::Track track_ = 0;
};

}  // namespace tutti::detail
