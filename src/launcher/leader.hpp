// The launcher that serves the coordinator, and decides how the job ends.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "control/address.hpp"
#include "launcher/messages.hpp"

namespace tutti::detail {

struct LaunchPlan {
    HostAssignment own{};                 ///< It may have no ranks.
    std::vector<AgentConfig> agents{};    ///< `run_leader` fills in where the leader is.
    std::vector<std::string> hosts{};     ///< By rank.
    std::optional<Address> rendezvous{};  ///< Without one, `ssh` starts the agents.
    std::vector<std::string> ssh{};
    std::string key{};
    std::chrono::milliseconds grace{};
    Tolerance tolerance{};
};

/// Runs the job to its end, and returns the status to exit with.
int run_leader(const LaunchPlan& plan);

}  // namespace tutti::detail
