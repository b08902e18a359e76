#pragma once

#include <algorithm>
#include <vector>

#include "support/job.hpp"

namespace tutti::test {

inline int sum_over(const ProcessSet& set, int mine) {
    set.allreduce(std::span(&mine, 1)).get();
    return mine;
}

/// `set` has exactly the `expected` world ranks, and its operations reach them in that order.
inline void check_members(const Job& job, const ProcessSet& set, const std::vector<int>& expected) {
    CHECK(set.members() == expected);
    CHECK(set.size() == std::ssize(expected));
    REQUIRE(set.included() == (std::ranges::count(expected, job.rank) == 1));
    if (!set.included()) return;
    CHECK(expected.at(set.rank()) == job.rank);
    CHECK(set.rank_of(job.rank) == set.rank());
    std::vector<int> gathered(expected.size());
    set.allgather(std::span(&job.rank, 1), gathered).get();
    CHECK(gathered == expected);
}

}  // namespace tutti::test
