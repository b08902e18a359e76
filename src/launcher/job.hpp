#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "control/address.hpp"
#include "launcher/hostfile.hpp"

namespace tutti::detail {

inline constexpr int max_replacements = 256;

/// Which losses a job tolerates.
struct Tolerance {
    std::optional<int> min_ranks{};  ///< Without it, the first failure ends the job.
    int replacements = 0;
};

/// What the user asks the launcher for.
struct Job {
    int size = 1;
    std::vector<std::string> command{};    ///< The program, then its arguments.
    std::vector<std::string> variables{};  ///< "NAME=value", for every rank.
    std::vector<HostSlots> hosts{};        ///< Empty for this machine alone.
    std::vector<int> virtual_hosts{};      ///< How many ranks each pretend host has. Empty for real hosts.
    std::vector<std::string> ssh{"ssh"};   ///< The program that reaches a host, then its options.
    std::optional<Address> rendezvous{};   ///< Where launchers that were started on each host meet.
    Tolerance tolerance{};
    bool bind = true;
    bool tag_output = false;
    std::chrono::milliseconds grace = std::chrono::seconds(5);  ///< From the first failure to TERM.
};

}  // namespace tutti::detail
