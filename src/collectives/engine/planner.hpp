#pragma once

#include <cstddef>
#include <vector>

#include "collectives/engine/membership.hpp"
#include "collectives/engine/plan.hpp"

namespace tutti::detail {

/// Chooses the schedules for a set's collectives. It caches them, and the plans of the last few small collectives,
/// which cost as much to plan as to run. What it returns is valid until the next call of `segmentation` or
/// `cache_plan`.
class Planner {
public:
    explicit Planner(const Membership& membership) noexcept : membership_(membership) {}

    Segmentation segmentation(const CollectiveArguments& arguments);

    /// The cached plan of a collective with the same dimensions, or null.
    const Plan* find_plan(const CollectiveArguments& arguments) const noexcept {
        for (const CachedPlan& cached : plans_) {
            if (cached.dimensions.describe(arguments)) return &cached.plan;
        }
        return nullptr;
    }

    /// Makes the plan and caches it. Returns null if the collective has several segments, or ragged blocks.
    const Plan* cache_plan(const Segmentation& segmentation);

private:
    struct CachedSchedule {
        const Algorithm* algorithm;
        int root;
        bool in_place;
        bool in_rank_order;
        Schedule schedule;
    };

    /// All that a plan depends on.
    struct Dimensions {
        bool describe(const CollectiveArguments& arguments) const noexcept {
            return count == arguments.count && collective == arguments.collective && in_place == arguments.in_place &&
                   root == arguments.root && element_size == arguments.element_size &&
                   partial_size == arguments.partial_size &&
                   has_combine == (arguments.reduction.combiner() != nullptr) &&
                   (!arguments.in_blocks || blocks == arguments.input.blocks);
        }

        std::size_t count = 0;
        std::size_t element_size = 0;  ///< Zero describes no collective.
        std::size_t partial_size = 0;
        Collective collective = Collective::barrier;
        bool in_place = false;
        bool has_combine = false;
        int root = 0;
        Blocks blocks;
    };

    struct CachedPlan {
        Dimensions dimensions;
        Plan plan;
    };

    const Schedule& schedule_for(const CollectiveArguments& arguments);

    const Membership& membership_;
    std::vector<CachedSchedule> schedules_;
    std::vector<CachedPlan> plans_;
    std::size_t plans_made_ = 0;
};

}  // namespace tutti::detail
