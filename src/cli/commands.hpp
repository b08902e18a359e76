// The commands of the `tutti` program. Each takes the words after its name, and returns the exit status.
#pragma once

#include <span>
#include <string>

namespace tutti::detail {

using Words = std::span<const std::string>;

/// The exit status for a command line or a setting that cannot be used.
inline constexpr int usage_status = 2;

int run_command(Words words);
int bench_command(Words words);

}  // namespace tutti::detail
