// A host of a rendezvous whose job has gone on without its leader.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "base/run_timer.hpp"
#include "launcher/shutdown.hpp"
#include "launcher/supervisor.hpp"

namespace tutti::detail {

/// Takes over a supervisor from an agent or a leader, and sees its ranks to their end. It knows nothing of other hosts:
/// the ranks decide among themselves whether the job goes on, so signals and the outcome concern this host alone.
class LeaderlessHost final : Supervisor::Role, Shutdown::Actions {
public:
    struct Setup {
        std::string cause;  ///< Begins the last line: "host b lost the job's launcher (it has ended)".
        std::chrono::milliseconds grace{};
        std::chrono::milliseconds liveness{};
        std::set<int> unadmitted{};  ///< Replacements that no set is known to have admitted.
    };

    LeaderlessHost(Supervisor& supervisor, Setup setup);

private:
    void rank_ended(int rank, int wait_status) override;
    void reaped() override { shutdown_.reaped(supervisor_.has_processes()); }
    void interrupted(const SignalNotice& notice) override;
    void got_user_signal(int signal) override { supervisor_.signal_ranks(signal); }

    bool tolerates(std::span<const int> places) override;
    bool has_admitted(int /*replacement*/) const override { return true; }
    void signal_job(int signal, pid_t spared_group) override { supervisor_.signal_processes(signal, spared_group); }
    void set_timer(std::chrono::milliseconds delay) override;
    void finish() override;

    void watch_for_stops();
    JobOutcome outcome() const;

    Supervisor& supervisor_;
    Setup setup_;
    std::vector<int> ranks_;  ///< This host's, ascending. `shutdown_` knows each by its *place* in this list.
    std::set<int> tolerated_by_leader_;
    std::vector<int> ticks_stopped_;
    Shutdown shutdown_;
    RunTimer shutdown_timer_{supervisor_.loop()};
    RunTimer stop_timer_{supervisor_.loop()};
};

}  // namespace tutti::detail
