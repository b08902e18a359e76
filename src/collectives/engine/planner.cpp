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

const Plan* Planner::learn(const Segmentation& segmentation) {
    const CollectiveArguments& arguments = *segmentation.arguments;
    if (segmentation.segment_count > 1 || arguments.input.blocks.offsets != nullptr) return nullptr;
    // The dimensions do not tell a sum that may be rounded from an average that may not.
    if (membership_.preferences.rounds_on_each_host && arguments.partial_size != arguments.element_size) return nullptr;
    if (learned_.size() < plans_kept) learned_.emplace_back();
    Learned& learned = learned_[lessons_++ % learned_.size()];
    learned.dimensions = {};
    learned.plan.assign(segmentation, 0);
    learned.dimensions = {arguments.count,    arguments.element_size, arguments.partial_size, arguments.collective,
                          arguments.in_place, arguments.root,         arguments.input.blocks};
    return &learned.plan;
}

const Schedule& Planner::schedule_for(const CollectiveArguments& arguments) {
    const Topology& topology = membership_.topology;
    Preferences preferences = membership_.preferences;
    preferences.widens = arguments.partial_size != arguments.element_size;
    const bool rounds = preferences.rounds_on_each_host && !preferences.reproducible && !topology.one_host &&
                        arguments.collective == Collective::allreduce && arguments.reduction.is_plain_half_sum();
    const Algorithm* algorithm = rounds ? &select_rounding_allreduce(topology)
                                        : &select_algorithm(arguments.collective, topology,
                                                            arguments.count * arguments.element_size, preferences);
    for (const Built& built : built_) {
        if (built.algorithm == algorithm && built.root == arguments.root && built.in_place == arguments.in_place) {
            return built.schedule;
        }
    }
    if (built_.size() == schedules_kept) built_.erase(built_.begin());
    const Role role{membership_.topology, membership_.rank, arguments.root};
    built_.push_back(
        {algorithm, arguments.root, arguments.in_place, build_schedule(*algorithm, role, arguments.in_place)});
    return built_.back().schedule;
}

}  // namespace tutti::detail
