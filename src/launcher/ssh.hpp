// Starting an agent on another host. ssh's stdin carries the agent's configuration and then rank 0's input; its stdout
// and stderr carry the ranks' output.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "launcher/messages.hpp"
#include "launcher/supervisor.hpp"

namespace tutti::detail {

/// Starts `ssh`, a program and its options, as a helper that leads a process group. Throws `Error`.
pid_t start_agent(Supervisor& supervisor, const std::vector<std::string>& ssh, const AgentConfig& config,
                  Supervisor::EndHandler on_end);

/// Takes the configuration from stdin, and not a byte more.
AgentConfig receive_config();

/// Reorders a list of the leader's addresses: the one that ssh came from is known to work.
std::string with_ssh_client_first(const std::string& addresses);

/// "ssh exited with status 255", with advice if there is some.
std::string ssh_ending_text(int wait_status);

}  // namespace tutti::detail
