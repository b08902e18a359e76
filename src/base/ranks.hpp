// Lists of ranks, which are in the order of their set and so may be in any order.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace tutti::detail {

inline std::vector<int> ascending(std::vector<int> ranks) {
    std::ranges::sort(ranks);
    return ranks;
}

inline bool has_rank(std::span<const int> ranks, int rank) noexcept {
    return std::ranges::find(ranks, rank) != ranks.end();
}

inline bool has_all_ranks(const std::vector<int>& ranks, const std::vector<int>& wanted) {
    return std::ranges::includes(ascending(ranks), ascending(wanted));
}

}  // namespace tutti::detail
