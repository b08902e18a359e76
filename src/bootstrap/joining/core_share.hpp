// How many threads each rank may use for a large operation.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

namespace tutti::detail {

/// What a rank knows of its own cores.
struct CoreClaim {
    std::vector<int> cores{};       ///< Those that it may run on, each named by its first hardware thread.
    std::optional<double> quota{};  ///< Its control group's, in cores.
    std::optional<int> threads{};   ///< The setting.
};

/// The cores of `cpus`, which are hardware threads.
std::vector<int> cores_of(std::span<const int> cpus, const std::filesystem::path& folder = "/sys/devices/system/cpu");

/// The threads of each of the ranks of one machine, which is at least one. A core counts in equal parts for the ranks
/// that may run on it, and all ranks are taken to share a quota. The setting overrules both.
std::vector<int> share_cores(std::span<const CoreClaim> claims);

}  // namespace tutti::detail
