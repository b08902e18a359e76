#include "collectives/engine/planner.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t schedules_kept = 32;
constexpr std::size_t plans_kept = 8;

}  // namespace

Segmentation Planner::segmentation(const CollectiveArguments& arguments) {
    return {arguments, schedule_for(arguments), membership_.topology, membership_.members,
            membership_.for_one_lane(max_segment_bytes)};
}

const Plan* Planner::cache_plan(const Segmentation& segmentation) {
    const CollectiveArguments& arguments = *segmentation.arguments;
    if (segmentation.segment_count > 1 || arguments.input.blocks.offsets != nullptr) return nullptr;
    // The dimensions do not tell a sum that may be rounded from an average that may not.
    if (membership_.preferences.rounds_on_each_host && arguments.partial_size != arguments.element_size) return nullptr;
    if (plans_.size() < plans_kept) plans_.emplace_back();
    CachedPlan& cached = plans_[plans_made_++ % plans_.size()];
    cached.dimensions = {};
    cached.plan.assign(segmentation, 0);
    cached.dimensions = {arguments.count,      arguments.element_size, arguments.partial_size,
                         arguments.collective, arguments.in_place,     arguments.reduction.combiner() != nullptr,
                         arguments.root,       arguments.input.blocks};
    return &cached.plan;
}

const Schedule& Planner::schedule_for(const CollectiveArguments& arguments) {
    if (arguments.schedule != nullptr) return *arguments.schedule;
    const Topology& topology = membership_.topology;
    Preferences preferences = membership_.preferences;
    preferences.widens = arguments.partial_size != arguments.element_size;
    preferences.in_rank_order = arguments.reduction.combiner() != nullptr;
    const bool rounds = preferences.rounds_on_each_host && !preferences.reproducible && !topology.one_host &&
                        arguments.collective == Collective::allreduce && arguments.reduction.is_plain_half_sum();
    const Algorithm* algorithm = rounds ? &select_rounding_allreduce(topology)
                                        : &select_algorithm(arguments.collective, topology,
                                                            arguments.count * arguments.element_size, preferences);
    for (const CachedSchedule& cached : schedules_) {
        if (cached.algorithm == algorithm && cached.root == arguments.root && cached.in_place == arguments.in_place &&
            cached.in_rank_order == preferences.in_rank_order) {
            return cached.schedule;
        }
    }
    if (schedules_.size() == schedules_kept) schedules_.erase(schedules_.begin());
    const Role role{membership_.topology, membership_.rank, arguments.root, preferences.in_rank_order};
    schedules_.push_back({algorithm, arguments.root, arguments.in_place, role.in_rank_order,
                          build_schedule(*algorithm, role, arguments.in_place)});
    return schedules_.back().schedule;
}

}  // namespace tutti::detail
