// The launcher: starts a job's ranks on this host, and sees that all of its processes end.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace tutti::detail {

inline constexpr int max_launched_ranks = 1024;

struct Job {
    int size = 1;
    std::vector<std::string> command{};  ///< The program, then its arguments.
    std::vector<int> virtual_hosts{};    ///< How many ranks each pretend host has. Empty for one real host.
    bool bind = true;
    bool tag_output = false;
    std::chrono::milliseconds grace = std::chrono::seconds(5);  ///< From the first failure to TERM.
};

/// Runs `job` to its end, and returns the status to exit with. Throws `Error` if the job or a `TUTTI_*` value is
/// unusable, before anything starts. It takes over this process's signals, and the process must have only one thread.
int launch(const Job& job);

}  // namespace tutti::detail
