// Times the algorithms of several collectives against each other, over a series of sizes.
#pragma once

#include <tutti/task.hpp>

#include <vector>

#include "cli/bench/comparison.hpp"
#include "cli/bench/sweep.hpp"

namespace tutti::detail {

/// One collective's comparisons.
struct SizeSeries {
    Collective collective;
    Sweep sweep;                            ///< Its sizes, its first type, its first op and its root count.
    std::vector<Comparison> comparisons{};  ///< By ascending size.
    bool is_cut_short = false;              ///< There was no time for its larger sizes.
};

/// Fills in the comparisons, alike on all members, within about `seconds`. All series advance together, so it is the
/// largest sizes for which time may run out.
Task<> compare_algorithms(ProcessSet set, std::vector<SizeSeries>& all_series, double seconds);

}  // namespace tutti::detail
