// A backup is the copy of one member's shards that another member keeps with each commit.
#pragma once

#include <span>
#include <vector>

namespace tutti::train::detail {

/// For each member, the one that keeps its backup, given each member's host. That one is on another host if there are
/// several, and a single member is its own. Each member keeps one backup, unless a host has more than half of them:
/// its backups are then spread evenly over the other members.
std::vector<int> choose_backup_holders(std::span<const int> hosts);

}  // namespace tutti::train::detail
