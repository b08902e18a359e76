// `tutti bench --tune`
#pragma once

#include <tutti/task.hpp>

#include <string>
#include <vector>

#include "cli/bench/sweep.hpp"

namespace tutti::detail {

struct TuningRequest {
    std::string path;
    std::vector<BenchCollective> collectives;  ///< Empty for all that `can_be_tuned`.
    int seconds = 60;
};

/// Whether it has several algorithms.
bool can_be_tuned(const BenchCollective& collective);

/// Measures at the sizes of `sweep`, and has rank 0 print the findings and put them into its table. If it cannot use
/// the file, it throws `Errc::invalid_argument` before anything is measured, and the others return.
Task<> tune(ProcessSet set, const TuningRequest& request, const Sweep& sweep);

}  // namespace tutti::detail
