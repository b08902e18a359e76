#pragma once

#include <cstddef>
#include <vector>

#include "collectives/engine/membership.hpp"
#include "collectives/engine/plan.hpp"

namespace tutti::detail {

/// Chooses the schedules for a set's passes. It remembers them, and the plans of the last few small passes, which
/// cost as much to work out as to follow. What it returns is valid until the next call of `segmentation` or `learn`.
class Planner {
public:
    explicit Planner(const Membership& membership) noexcept : membership_(membership) {}

    Segmentation segmentation(const CollectiveArguments& arguments);

    /// The plan that was learned for a pass of the same dimensions, or null.
    const Plan* recall(const CollectiveArguments& arguments) const noexcept {
        for (const Learned& learned : learned_) {
            if (learned.dimensions.describe(arguments)) return &learned.plan;
        }
        return nullptr;
    }

    /// Null if the pass has several segments, or ragged blocks.
    const Plan* learn(const Segmentation& segmentation);

private:
    struct Built {
        const Algorithm* algorithm;
        int root;
        bool in_place;
        Schedule schedule;
    };

    /// All that a plan depends on.
    struct Dimensions {
        bool describe(const CollectiveArguments& arguments) const noexcept {
            return count == arguments.count && collective == arguments.collective && in_place == arguments.in_place &&
                   root == arguments.root && element_size == arguments.element_size &&
                   partial_size == arguments.partial_size && (!arguments.in_blocks || blocks == arguments.input.blocks);
        }

        std::size_t count = 0;
        std::size_t element_size = 0;  ///< Zero describes no pass.
        std::size_t partial_size = 0;
        Collective collective = Collective::barrier;
        bool in_place = false;
        int root = 0;
        Blocks blocks;
    };

    struct Learned {
        Dimensions dimensions;
        Plan plan;
    };

    const Schedule& schedule_for(const CollectiveArguments& arguments);

    const Membership& membership_;
    std::vector<Built> built_;
    std::vector<Learned> learned_;
    std::size_t lessons_ = 0;
};

}  // namespace tutti::detail
