#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace tutti::detail {

struct ControlGroup {
    std::filesystem::path folder;
    bool is_unified;  ///< It is of version 2.
};

/// The groups through which `controller` may limit this process: its own, and those above it that are mounted. `root`
/// stands for that of the file system.
std::vector<ControlGroup> control_groups(std::string_view controller, const std::filesystem::path& root);

/// The CPU time, in cores, that this process's control group may use: the least limit of that group and its ancestors,
/// in version 1 or 2. Empty if there is no limit that it can read. `root` is the folder that holds proc and sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tutti::detail
