// Keeps a rank's part of the host's memory near its cores. Otherwise a page would lie near whoever touched it first.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace tutti::detail {

/// The NUMA nodes of `cpus`, ascending. Empty if those are all the machine's, as for a rank that is not bound.
std::vector<int> numa_nodes_of(std::span<const int> cpus,
                               const std::filesystem::path& folder = "/sys/devices/system/node");

/// Spreads the future pages of shared `memory` over `nodes`, whichever process touches them. It does nothing if there
/// are no nodes, if the user has given this thread a memory policy, or if the system forbids it. A page for which the
/// nodes have no room goes elsewhere.
void place_on_numa_nodes(std::span<std::byte> memory, std::span<const int> nodes) noexcept;

}  // namespace tutti::detail
