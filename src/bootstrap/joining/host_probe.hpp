// The start-up's second round, in which the ranks find out which of them can share memory.
//
// No name tells that: machines that were cloned from one snapshot have the same boot id and namespaces, and a sandbox
// may hide both. So each rank tries to reach the wake-up sockets of the others, whose names are random.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bootstrap/joining/peer_info.hpp"
#include "transport/shm/shm_transport.hpp"

namespace tutti::detail {

/// What one rank has found.
struct HostProbe {
    /// For the other ranks.
    std::string offer() const;

    std::vector<int> reached{};  ///< The ranks whose wake-up sockets it reaches, ascending.
    bool has_shared_memory = true;
};

/// `infos` are those of the ranks with which the job started. It logs a warning if the system refuses shared memory.
HostProbe probe_host(std::span<const PeerInfo> infos, SpareRanks spare);

/// Sets the location in each of `infos`, from the offers of all.
void locate_ranks(std::span<PeerInfo> infos, std::span<const std::string> offers);

/// Where the replacement `rank` is among the located `infos`, some of whose ranks have ended.
Location locate_replacement(std::span<const PeerInfo> infos, int rank, const PeerInfo& own, const HostProbe& probe);

}  // namespace tutti::detail
