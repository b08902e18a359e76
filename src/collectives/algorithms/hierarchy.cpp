#include "collectives/algorithms/hierarchy.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::detail {

Hosts::Hosts(const Role& role) : hosts_(role.topology.groups), crowded_(role.topology.crowded) {
    if (hosts_.empty()) {
        std::vector<int>& ranks = one_host_.emplace_back(role.topology.size);
        std::iota(ranks.begin(), ranks.end(), 0);
        hosts_ = one_host_;
    }
    me_ = position_of(role.rank);
    root_ = position_of(role.root);
}

int Hosts::largest() const noexcept {
    return static_cast<int>(std::ranges::max_element(hosts_, {}, &std::vector<int>::size)->size());
}

Hosts::Position Hosts::position_of(int rank) const noexcept {
    const auto host =
        std::ranges::find_if(hosts_, [&](const auto& ranks) { return std::ranges::binary_search(ranks, rank); });
    return {static_cast<int>(host - hosts_.begin()),
            static_cast<int>(std::ranges::lower_bound(*host, rank) - host->begin())};
}

}  // namespace tutti::detail
