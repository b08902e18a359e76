#include "actors/runtime/cpu_quota.hpp"

#include <algorithm>

#include "base/control_groups.hpp"

namespace tutti::detail {

bool is_throttled(std::span<const Locality> world, int rank) {
    const auto is_here = [&](const Locality& other) { return other.host >= 0 && other.machine == world[rank].machine; };
    const auto ranks = static_cast<double>(std::ranges::count_if(world, is_here));
    return cpu_quota().value_or(ranks) < ranks;
}

}  // namespace tutti::detail
