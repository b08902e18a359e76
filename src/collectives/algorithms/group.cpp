#include "collectives/algorithms/group.hpp"

#include <numeric>

namespace tutti::detail {

Group Group::whole_set(int size, int rank) {
    std::vector<int> ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    return {std::move(ranks), rank};
}

Group Group::starting_at(int index) const {
    std::vector<int> ranks(ranks_.size());
    std::ranges::rotate_copy(ranks_, ranks_.begin() + index, ranks.begin());
    return {std::move(ranks), wrap(index_ - index, size())};
}

Group Group::slice(int first, int count) const {
    return {std::vector(ranks_.begin() + first, ranks_.begin() + first + count), index_ - first};
}

}  // namespace tutti::detail
