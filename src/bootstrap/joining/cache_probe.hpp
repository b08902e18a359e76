// The start-up's third round, in which the first rank of each machine reports the caches of all ranks there.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bootstrap/environment.hpp"
#include "bootstrap/joining/peer_info.hpp"
#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// The caches of each of the job's ranks on this machine, given the processors that each may run on. A rank gets the
/// least that it may meet. This reads some 25 files for each processor of the machine, so one rank does it for all.
std::vector<Caches> find_caches(std::span<const std::vector<int>> processors);

/// What `rank` offers. `infos` are those of the ranks with which the job started, and it is one of them. A process
/// looks at the machine only once.
std::string probe_machine(std::span<const PeerInfo> infos, int rank, EnvironmentUse use);

/// Each rank's caches, from the offers of all.
std::vector<Caches> probed_caches(std::span<const PeerInfo> infos, std::span<const std::string> offers);

}  // namespace tutti::detail
