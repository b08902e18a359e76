// The launcher on a host other than the leader's.
#pragma once

#include <chrono>

#include "launcher/messages.hpp"

namespace tutti::detail {

/// Finds the leader within `timeout`, or throws. Then it runs this host's ranks, and returns the status to exit with.
int run_agent(const AgentConfig& config, std::chrono::milliseconds timeout);

}  // namespace tutti::detail
