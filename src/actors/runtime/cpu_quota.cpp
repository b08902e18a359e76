#include "actors/runtime/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/control_groups.hpp"
#include "base/number.hpp"

namespace tutti::detail {

namespace {

using std::filesystem::path;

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

std::optional<double> cpu_quota(const path& root) {
    std::optional<double> least;
    for (const auto& [folder, is_unified] : control_groups("cpu", root)) {
        if (const auto quota = quota_of_group(folder, is_unified)) least = std::min(*quota, least.value_or(*quota));
    }
    return least;
}

bool is_throttled(std::span<const Locality> world, int rank) {
    const auto is_here = [&](const Locality& other) { return other.host >= 0 && other.machine == world[rank].machine; };
    const auto ranks = static_cast<double>(std::ranges::count_if(world, is_here));
    return cpu_quota().value_or(ranks) < ranks;
}

}  // namespace tutti::detail
