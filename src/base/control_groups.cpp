#include "base/control_groups.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "base/number.hpp"
#include "base/user_text.hpp"

namespace tutti::detail {

namespace {

using std::filesystem::path;

bool lists(const std::string& controllers, std::string_view controller) {
    return std::ranges::count(split_list(controllers), controller) > 0;
}

/// This process's group in the hierarchy of version 2, or else in that of version 1 which has the controller.
path own_control_group(std::string_view controller, const path& root, bool is_unified) {
    std::ifstream groups(root / "proc/self/cgroup");
    for (std::string number, controllers, group;
         std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
        if (is_unified ? controllers.empty() : lists(controllers, controller)) return group;
    }
    return {};
}

std::optional<double> quota_of_group(const path& folder, bool is_unified) {
    std::string quota;
    std::string period;
    if (is_unified) {
        std::ifstream(folder / "cpu.max") >> quota >> period;
    } else {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    const long allowed = number_in<long>(quota).value_or(0);  // no limit is "max", or -1
    const long whole = number_in<long>(period).value_or(0);
    if (allowed <= 0 || whole <= 0) return std::nullopt;
    return static_cast<double>(allowed) / static_cast<double>(whole);
}

}  // namespace

std::vector<ControlGroup> control_groups(std::string_view controller, const path& root) {
    std::vector<ControlGroup> groups;
    std::ifstream mounts(root / "proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        const std::size_t dash = line.find(" - cgroup");
        if (dash == std::string::npos) continue;
        std::string unused;
        std::string top;  // the group that the mount shows, which in a container is often its own
        std::string place;
        std::string type;
        std::string options;
        std::istringstream(line) >> unused >> unused >> unused >> top >> place;
        std::istringstream(line.substr(dash)) >> unused >> type >> unused >> options;
        const bool is_unified = type == "cgroup2";
        if (!is_unified && !lists(options, controller)) continue;

        path folder = root / path(place).relative_path();
        for (const path& step : "." / own_control_group(controller, root, is_unified).lexically_relative(top)) {
            if (step == "..") break;
            folder /= step;
            groups.push_back({folder, is_unified});
        }
    }
    return groups;
}

std::optional<double> cpu_quota(const path& root) {
    std::optional<double> least;
    for (const auto& [folder, is_unified] : control_groups("cpu", root)) {
        if (const auto quota = quota_of_group(folder, is_unified)) least = std::min(*quota, least.value_or(*quota));
    }
    return least;
}

}  // namespace tutti::detail
