// The launcher: starts a job's ranks, and sees that all of its processes end.
//
// One launcher, the leader, serves the coordinator and decides how the job ends. Each other host has an agent, which
// starts that host's ranks and obeys the leader over a connection. Either the leader starts the agents over ssh, or the
// user starts one launcher a host and they meet at a rendezvous.
#pragma once

#include <string>
#include <vector>

#include "launcher/job.hpp"

namespace tutti::detail {

/// Runs `job` to its end, and returns the status to exit with. Throws `Error` if the job or a `TUTTI_*` value is
/// unusable, before anything starts. It takes over this process's signals, and the process must have only one thread.
int launch(const Job& job);

/// The same for an agent that ssh has started, whose configuration comes on stdin.
int launch_agent();

/// The name of each rank's host. It throws for an unusable job as `launch` does, and contacts nothing.
std::vector<std::string> hosts_by_rank(const Job& job);

}  // namespace tutti::detail
