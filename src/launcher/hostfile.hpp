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

inline constexpr std::size_t longest_host_name = 255;

/// How long ranges may make a list of hosts.
inline constexpr std::size_t max_expanded_hosts = 65'536;

/// The names that a pattern such as "rack[1-2]-n[001,003-004]" stands for, in Slurm's order: the last brackets vary
/// fastest. A range's numbers have at least as many digits as its first. `listed` is how many hosts the list has so
/// far. Throws `Errc::invalid_argument`.
std::vector<std::string> expand_ranges(std::string_view pattern, std::size_t listed);

}  // namespace tutti::detail
