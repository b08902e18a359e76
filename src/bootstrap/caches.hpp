#pragma once

#include <span>
#include <vector>

#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// The caches of each of the job's ranks on this machine, given the processors that each may run on. A rank gets the
/// least that it may meet. This reads some 25 files for each processor of the machine, so one rank does it for all.
std::vector<Caches> find_caches(std::span<const std::vector<int>> processors);

}  // namespace tutti::detail
