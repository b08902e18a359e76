// Slurm's notation for many hosts: "n[001,003-004]" and "rack[1-2]-n[1-4]".
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

inline constexpr std::size_t longest_host_name = 255;

/// How long ranges may make a list of hosts.
inline constexpr std::size_t max_expanded_hosts = 65'536;

/// The names that `pattern` stands for, in Slurm's order: the last brackets vary fastest. A range's numbers have at
/// least as many digits as its first. `listed` is how many hosts the list has so far. Throws `Errc::invalid_argument`.
std::vector<std::string> expand_ranges(std::string_view pattern, std::size_t listed);

}  // namespace tutti::detail
