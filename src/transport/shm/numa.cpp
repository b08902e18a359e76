#include "transport/shm/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string>

#include "base/folder_names.hpp"
#include "base/number.hpp"
#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

std::vector<int> numa_nodes_of(std::span<const int> cpus, const std::filesystem::path& folder) {
    std::vector<int> nodes;
    bool has_others = false;
    std::error_code error;
    for (const std::string& name : names_in_folder(folder.c_str())) {
        const std::optional<int> node = name.starts_with("node") ? number_in<int>(name.substr(4)) : std::nullopt;
        if (!node) continue;
        const auto is_here = [&](int cpu) { return exists(folder / name / ("cpu" + std::to_string(cpu)), error); };
        if (std::ranges::any_of(cpus, is_here)) {
            nodes.push_back(*node);
        } else {
            has_others = true;
        }
    }
    if (!has_others) return {};
    std::ranges::sort(nodes);
    return nodes;
}

void place_on_numa_nodes(std::span<std::byte> memory, std::span<const int> nodes) noexcept {
    constexpr int word_bits = sizeof(unsigned long) * CHAR_BIT;
    constexpr int most_nodes = 1024;
    int policy = MPOL_DEFAULT;
    if (nodes.empty() || ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0) return;
    if (policy != MPOL_DEFAULT) return;

    std::array<unsigned long, most_nodes / word_bits> mask{};
    for (const int node : nodes) {
        if (node < most_nodes) mask[node / word_bits] |= 1UL << node % word_bits;
    }
    const std::span pages = whole_pages_in(memory);
    ::syscall(SYS_mbind, pages.data(), pages.size(), MPOL_INTERLEAVE, mask.data(), most_nodes + 1UL, 0U);
}

}  // namespace tutti::detail
