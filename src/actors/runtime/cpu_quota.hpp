#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "bootstrap/joining/locality.hpp"

namespace tutti::detail {

/// How many cores' worth of time this process's control groups, of version 1 or 2, allow it and its fellows: the least
/// on the way up from its own group. Empty if there is no limit, or none that it can read. `root` holds proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Whether the quota is less than a core for each rank on the machine of `rank`, which are taken to share it.
bool is_throttled(std::span<const Locality> world, int rank);

}  // namespace tutti::detail
