// What the loss of ranks does to a job: whether it goes on, who takes their places, and whether it has succeeded.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "base/run_timer.hpp"
#include "control/coordinator/server.hpp"
#include "launcher/agent_pool.hpp"
#include "launcher/leader.hpp"
#include "launcher/shutdown.hpp"
#include "launcher/supervisor.hpp"

namespace tutti::detail {

class RestartPolicy {
public:
    RestartPolicy(const LaunchPlan& plan, Shutdown& shutdown, Supervisor& supervisor, AgentPool& agents,
                  const CoordinatorServer& coordinator);

    /// Answers `Shutdown::Actions::tolerates`. If the job goes on, it reports the failures and schedules replacements.
    bool tolerates(std::span<const int> ranks);

    /// Starts no more replacements, not even those that are scheduled.
    void stop() { is_stopped_ = true; }

    /// Once all ranks have ended.
    JobOutcome outcome() const;

private:
    bool can_admit() const;
    bool has_start_failed() const;
    int schedule_replacement(int rank);
    void start_replacement(int rank);
    std::string host_for(int original) const;
    bool is_own_host(const std::string& host) const;
    std::string shortage_text() const;

    const LaunchPlan& plan_;
    Shutdown& shutdown_;
    Supervisor& supervisor_;
    AgentPool& agents_;
    const CoordinatorServer& coordinator_;
    std::vector<int> originals_;      ///< By rank: the first rank that had its place.
    std::vector<std::string> hosts_;  ///< By rank, of those that have started.
    std::deque<RunTimer> delays_;
    bool is_short_ = false;
    bool is_stopped_ = false;
};

}  // namespace tutti::detail
