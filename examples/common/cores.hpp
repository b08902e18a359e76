// How the ranks of a job divide their hosts' cores.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <span>

namespace example {

/// The cores on which a process may run. The hardware threads of a core count as one.
struct Cores {
    std::array<char, 40> host{};  ///< The same for all processes under one kernel, even in different containers.
    std::bitset<1024> allowed;
};

Cores cores_of_this_process();

/// How many threads `rank` can run without crowding the others, and at least one. A core on which n ranks may run
/// counts as 1/n for each.
int fair_thread_count(std::span<const Cores> ranks, int rank);

}  // namespace example
