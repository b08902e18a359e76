#pragma once

#include <cstddef>
#include <vector>

#include "collectives/engine/plan.hpp"
#include "collectives/engine/membership.hpp"

namespace tutti::detail {

/// Chooses the schedules for a set's passes. It remembers them, and the itineraries of the last few small passes, which
/// cost as much to work out as to follow. What it returns is valid until the next call of `plan` or `learn`.
class Planner {
public:
    explicit Planner(const Membership& membership) noexcept : membership_(membership) {}

    Plan plan(const Pass& pass);

    /// The itinerary that was learned for a pass of the same dimensions, or null.
    const Itinerary* recall(const Pass& pass) const noexcept {
        for (const Learned& learned : learned_) {
            if (learned.dimensions.describe(pass)) return &learned.itinerary;
        }
        return nullptr;
    }

    /// Null if the pass has several segments, or ragged blocks.
    const Itinerary* learn(const Plan& plan);

private:
    struct Built {
        const Algorithm* algorithm;
        int root;
        bool in_place;
        Schedule schedule;
    };

    /// All that an itinerary depends on.
    struct Dimensions {
        bool describe(const Pass& pass) const noexcept {
            return count == pass.count && collective == pass.collective && in_place == pass.in_place &&
                   root == pass.root && element_size == pass.element_size && partial_size == pass.partial_size &&
                   (!pass.in_blocks || blocks == pass.input.blocks);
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
        Itinerary itinerary;
    };

    const Schedule& schedule_for(const Pass& pass);

    const Membership& membership_;
    std::vector<Built> built_;
    std::vector<Learned> learned_;
    std::size_t lessons_ = 0;
};

}  // namespace tutti::detail
