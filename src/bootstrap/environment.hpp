// What a rank learns from its environment about its place in the job.
#pragma once

#include <string>
#include <vector>

namespace tutti::detail {

/// A warning for each `TUTTI_*` variable that means nothing.
std::vector<std::string> unknown_variable_warnings();

struct Placement {
    int rank = 0;
    int size = 1;
    std::string coordinator{};   ///< Its address. Empty when no launcher started this process.
    std::string virtual_host{};  ///< Ranks for which this differs act as if they were on different hosts.
};

/// Throws `Errc::invalid_argument` if the launcher's variables are malformed, or only some of them are set.
Placement read_placement();

}  // namespace tutti::detail
