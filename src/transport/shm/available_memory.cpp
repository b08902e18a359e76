#include "transport/shm/available_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "base/control_groups.hpp"
#include "base/number.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// The number after the word `label`, or without one the number that the file begins with.
std::optional<std::size_t> read_amount(const std::filesystem::path& file, std::string_view label = {}) {
    std::ifstream words(file);
    for (std::string before, word; words >> word; before = word) {
        if (before == label) return number_in<std::size_t>(word);
    }
    return std::nullopt;
}

/// Cached files count as used, but make way.
std::size_t available_in(const ControlGroup& group) {
    const auto& [folder, is_unified] = group;
    const auto limit = read_amount(folder / (is_unified ? "memory.max" : "memory.limit_in_bytes"));
    if (!limit) return unlimited;
    std::size_t used = read_amount(folder / (is_unified ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
    const std::string scope = is_unified ? "" : "total_";
    for (const char* const cache : {"active_file", "inactive_file"})
        used -= std::min(used, read_amount(folder / "memory.stat", scope + cache).value_or(0));
    return *limit - std::min(*limit, used);
}

}  // namespace

std::size_t available_memory(const std::filesystem::path& root) {
    const std::filesystem::path machine = root / "proc/meminfo";
    const auto kibibytes = read_amount(machine, "MemAvailable:");
    std::size_t least = kibibytes ? (*kibibytes + read_amount(machine, "SwapFree:").value_or(0)) * 1024 : unlimited;
    for (const ControlGroup& group : control_groups("memory", root)) least = std::min(least, available_in(group));
    return least;
}

}  // namespace tutti::detail
