// The start-up's second round, in which the first rank of each machine tells what it has found out for all ranks there.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bootstrap/joining/peer_info.hpp"
#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// What `rank` offers. `infos` are those of the ranks with which the job started. A replacement offers nothing.
std::string probe_machine(std::span<const PeerInfo> infos, int rank);

/// Each rank's caches, from the offers of all.
std::vector<Caches> probed_caches(std::span<const PeerInfo> infos, std::span<const std::string> offers);

}  // namespace tutti::detail
