#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "bootstrap/joining/locality.hpp"

namespace tutti::detail {

/// The CPU time, in cores, that this process's control group may use: the least limit of that group and its ancestors,
/// in version 1 or 2. Empty if there is no limit that it can read. `root` is the folder that holds proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Whether the quota is less than a core for each rank on the machine of `rank`, which are taken to share it.
bool is_throttled(std::span<const Locality> world, int rank);

}  // namespace tutti::detail
