#include "collectives/engine/phase_trace.hpp"

#include <algorithm>
#include <utility>

#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::detail {

std::string lane_title(const Membership& set, std::size_t lane) {
    return fmt::format("{{{}}} lane {}", runs_text(set.members), lane);
}

[[gnu::noinline]] std::unique_ptr<PhaseTrace> PhaseTrace::make(Recorder* recorder, const Membership& set,
                                                               std::size_t lane) {
    const auto& groups = set.topology.groups;
    if (recorder == nullptr || groups.size() < 2 || std::ssize(groups) == set.size()) return nullptr;
    std::vector<int> neighbours;
    for (const std::vector<int>& group : groups) {
        if (!std::ranges::binary_search(group, set.rank)) continue;
        for (const int rank : group) neighbours.push_back(set.members[rank]);
    }
    return std::make_unique<PhaseTrace>(*recorder, lane_title(set, lane) + " phases", ascending(std::move(neighbours)));
}

[[gnu::cold, gnu::noinline]] void PhaseTrace::begin_round(std::span<const PlanStep> steps) {
    std::string_view phase;
    for (const PlanStep& planned : steps) {
        if (planned.after == PlanStep::After::all && &planned != steps.data()) break;
        if (planned.peer < 0) continue;
        if (!std::ranges::binary_search(neighbours_, planned.peer)) phase = "between hosts";
        if (phase.empty()) phase = "inside the host";
    }
    if (phase.empty() || phase == phase_) return;
    end();
    phase_ = phase;
    track_ = recorder_.begin({group_, trace_category::phase, phase});
}

[[gnu::cold, gnu::noinline]] void PhaseTrace::end() {
    recorder_.end(std::exchange(track_, 0));
    phase_ = {};
}

}  // namespace tutti::detail
