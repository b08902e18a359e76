// Lists of hosts, as the users of Open MPI, MPICH, Horovod and Slurm write them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

inline constexpr int max_launched_ranks = 1024;
inline constexpr std::size_t largest_hostfile = std::size_t{1} << 20;

/// One entry of a list. A host may have several.
struct HostSlots {
    std::string name{};  ///< "[USER@]HOST", without brackets. It cannot be taken for an option.
    int slots = 1;
};

/// "a:4,n[01-16]:4". Throws `Errc::invalid_argument`.
std::vector<HostSlots> parse_host_list(std::string_view text);

/// Throws `Errc::invalid_argument`, with "FILE:LINE: " before the cause if a line is to blame.
std::vector<HostSlots> read_hostfile(const std::string& path);

}  // namespace tutti::detail
