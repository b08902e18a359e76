#include "collectives/engine/planner.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t schedules_kept = 32;
constexpr std::size_t itineraries_kept = 8;

}  // namespace

Plan Planner::plan(const Pass& pass) {
    return {pass, schedule_for(pass), membership_.topology, membership_.members,
            membership_.for_one_lane(max_segment_bytes)};
}

const Itinerary* Planner::learn(const Plan& plan) {
    const Pass& pass = *plan.pass;
    if (plan.segment_count > 1 || pass.input.blocks.offsets != nullptr) return nullptr;
    // The dimensions do not tell a sum that may be rounded from an average that may not.
    if (membership_.preferences.rounds_on_each_host && pass.partial_size != pass.element_size) return nullptr;
    if (learned_.size() < itineraries_kept) learned_.emplace_back();
    Learned& learned = learned_[lessons_++ % learned_.size()];
    learned.dimensions = {};
    learned.itinerary.assign(plan, 0);
    learned.dimensions = {pass.count,    pass.element_size, pass.partial_size, pass.collective,
                          pass.in_place, pass.root,         pass.input.blocks};
    return &learned.itinerary;
}

const Schedule& Planner::schedule_for(const Pass& pass) {
    const Topology& topology = membership_.topology;
    Preferences preferences = membership_.preferences;
    preferences.widens = pass.partial_size != pass.element_size;
    const bool rounds = preferences.rounds_on_each_host && !preferences.reproducible && !topology.one_host &&
                        pass.collective == Collective::allreduce && pass.reduction.is_plain_half_sum();
    const Algorithm* algorithm =
        rounds ? &select_rounding_allreduce(topology)
               : &select_algorithm(pass.collective, topology, pass.count * pass.element_size, preferences);
    for (const Built& built : built_) {
        if (built.algorithm == algorithm && built.root == pass.root && built.in_place == pass.in_place) {
            return built.schedule;
        }
    }
    if (built_.size() == schedules_kept) built_.erase(built_.begin());
    const Role role{membership_.topology, membership_.rank, pass.root};
    built_.push_back({algorithm, pass.root, pass.in_place, build_schedule(*algorithm, role, pass.in_place)});
    return built_.back().schedule;
}

}  // namespace tutti::detail
