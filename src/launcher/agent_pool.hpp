#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/run_timer.hpp"
#include "bootstrap/settings.hpp"
#include "control/acceptor.hpp"
#include "launcher/agent_connection.hpp"
#include "launcher/supervisor.hpp"

namespace tutti::detail {

/// The leader's view of its agents. It may have none.
class AgentPool {
public:
    /// None of these is called after `shut_down` or `release`.
    class Listener {
    public:
        /// Every agent has connected. `own_address` is one by which they know this host.
        virtual void all_connected(const std::string& own_address) = 0;

        virtual void cannot_start(const JobOutcome& outcome) = 0;
        virtual void remote_rank_ended(int rank, int wait_status) = 0;

        /// `reason` follows "rank 3 ". Some of the ranks may have ended before.
        virtual void ranks_lost(std::span<const int> ranks, const std::string& reason) = 0;

        virtual bool has_admitted(int replacement) const = 0;
        virtual void host_became_idle() = 0;
        virtual void host_interrupted(const std::string& host, int signal) = 0;
        virtual void host_got_user_signal(const std::string& host, int signal) = 0;

    protected:
        ~Listener() = default;
    };

    AgentPool(Listener& listener, Supervisor& supervisor, const Settings& settings);

    /// Awaits at `listener` one agent for each of `configs`, and starts them if there is an `ssh` to do so with.
    void await_agents(std::vector<AgentConfig> configs, SocketListener listener, const std::vector<std::string>& ssh);

    void tell_all(const LauncherMessage& message);
    bool has_processes() const;

    /// Whether the agent of `host` is still there.
    bool reaches(const std::string& host) const;

    /// `host` must be one that it reaches.
    void start_replacement(const std::string& host, const Replacement& replacement);

    /// Has each agent end, with `outcome` unless ssh started it. Calls `done` once their output is all here.
    void shut_down(const JobOutcome& outcome, std::function<void()> done);

    /// Closes the connections with no outcome, so that each agent goes on by itself.
    void release();

    /// After `shut_down`: why the output of a rank that finished well may not have arrived. Otherwise empty.
    const std::string& output_failure() const { return output_failure_; }

    /// From now on, `shut_down` waits only briefly for output.
    void hurry();

private:
    struct AgentState {
        AgentConfig config;
        pid_t ssh = 0;                                  ///< While it runs.
        std::shared_ptr<AgentConnection> connection{};  ///< While it is open.
        bool is_busy = false;
        bool has_results = false;  ///< One of its ranks has finished well.
        int missed_heartbeats = 0;
        std::vector<int> replacements{};
        std::vector<int> unadmitted{};  ///< Of those, as far as it has been told.
        std::string failure{};          ///< Why it will never come.
    };

    enum class Stage { connecting, working, shutting_down };

    void accept_agent(Descriptor socket);
    AgentState* admit(const AgentHello& hello, const std::shared_ptr<AgentConnection>& connection);
    void settle_connecting();
    void give_up_connecting();
    void send_heartbeats();
    void tell_of_admissions(AgentState& agent);
    void handle(AgentState& agent, const LauncherMessage& message);
    void connection_broke(AgentState& agent, std::string_view cause);
    void ssh_ended(AgentState& agent, int wait_status);
    void lose(AgentState& agent, const std::string& what);
    void limit_shutdown();
    static void end_ssh(const AgentState& agent);
    void settle_shutdown();
    void set_timer(std::chrono::milliseconds delay, std::function<void()> action);

    Listener& listener_;
    Supervisor& supervisor_;
    const Settings& settings_;
    RunTimer timer_;
    std::deque<RunTimer> loss_delays_;
    std::shared_ptr<Acceptor> acceptor_;
    std::vector<AgentState> agents_;
    Stage stage_ = Stage::connecting;
    bool uses_ssh_ = false;
    bool is_hurried_ = false;
    std::string output_failure_;
    std::function<void()> on_shut_down_;
};

}  // namespace tutti::detail
