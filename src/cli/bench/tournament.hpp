// Times the algorithms of several collectives against each other, over a ladder of sizes.
#pragma once

#include <tutti/task.hpp>

#include <vector>

#include "cli/bench/contest.hpp"
#include "cli/bench/sweep.hpp"

namespace tutti::detail {

/// One collective's contests.
struct Ladder {
    Collective collective;
    Sweep sweep;                      ///< Its sizes, its first type, its first op and its root count.
    std::vector<Contest> contests{};  ///< By ascending size.
    bool is_cut_short = false;        ///< There was no time for its larger sizes.
};

/// Fills in the contests, alike on all members, within about `seconds`. All ladders climb together, so it is the
/// largest sizes for which time may run out.
Task<> hold_tournament(ProcessSet set, std::vector<Ladder>& ladders, double seconds);

}  // namespace tutti::detail
