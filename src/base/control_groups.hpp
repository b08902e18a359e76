#pragma once

#include <filesystem>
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

}  // namespace tutti::detail
