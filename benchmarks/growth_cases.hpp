#pragma once

#include <tutti/tutti.hpp>

#include <barrier>
#include <filesystem>
#include <span>
#include <string_view>

namespace benchmark {

/// One of the two ranks of a measured job, which are threads of one process.
struct GrowthRank {
    /// Rank 1 calls `work` only after rank 0 has, so that all of rank 0's calls wait for it.
    template <class Work>
    void in_turn(Work work) const {
        if (world.rank() == 1) turns.arrive_and_wait();
        work();
        if (world.rank() == 0) turns.arrive_and_wait();
    }

    /// The indices go up on rank 0, and down on rank 1.
    int opposed(int turn) const { return world.rank() == 0 ? turn : count - 1 - turn; }

    tutti::Runtime& runtime;
    tutti::ProcessSet world;
    int count;
    std::filesystem::path folder;  ///< Empty, and the same on both ranks.
    std::barrier<>& turns;
};

struct GrowthCase {
    std::string_view name;
    int count;  ///< The smaller of the two.
    void (*run)(const GrowthRank& rank);
};

std::span<const GrowthCase> growth_cases();

}  // namespace benchmark
