#include "launcher/agent.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <utility>

#include "base/run_timer.hpp"
#include "base/text.hpp"
#include "bootstrap/settings.hpp"
#include "control/address.hpp"
#include "control/connection.hpp"
#include "launcher/agent_connection.hpp"
#include "launcher/leaderless_host.hpp"
#include "launcher/shutdown.hpp"
#include "launcher/supervisor.hpp"

namespace tutti::detail {

namespace {

class Agent final : Supervisor::Role {
public:
    Agent(const AgentConfig& config, SignalProxy proxy, Descriptor socket)
        : config_(config),
          supervisor_(*this, std::move(proxy), config.assignment, 0),
          leader_(Endpoint::remote_end(socket.get())),
          connection_(
              std::make_shared<AgentConnection>(supervisor_.loop(), std::move(socket), read_settings({}).liveness)) {}

    [[noreturn]] void run() {
        connection_->send(config_.hello);
        connection_->listen(
            [this](const LauncherMessage& message) {
                missed_heartbeats_ = 0;
                std::visit([this](const auto& request) { handle(request); }, message);
            },
            [this](std::string_view cause) { lose_leader(cause); });
        supervisor_.run();
    }

private:
    void handle(const StartRanks& start) {
        if (!leader_) return;  // the connection is broken
        has_started_ = true;
        const std::string found = Address{leader_->host(), start.coordinator_port}.text();
        if (const auto failure =
                supervisor_.start_ranks({start.coordinator.empty() ? found : start.coordinator, start.min_ranks}))
            return connection_->send(*failure);
        may_outlive_leader_ = start.min_ranks > 0;
        liveness_ = start.liveness;
        if (may_outlive_leader_) watch_leader();
    }

    void handle(const SignalRanks& request) {
        if (is_user_signal(request.signal)) return supervisor_.signal_ranks(request.signal);
        is_paused_ = request.signal == SIGSTOP;
        pass_on(request.signal);
    }

    void handle(const Replacement& replacement) {
        ++replacements_;
        if (!passed_on_.empty()) return reaped();  // the job is ending
        unadmitted_.insert(replacement.rank);
        supervisor_.start_replacement(replacement);
    }

    void handle(const Admitted& admitted) { unadmitted_.erase(admitted.rank); }
    void handle(const KillRank& request) { supervisor_.kill_rank(request.rank); }
    void handle(const AgentHeartbeat& heartbeat) { connection_->send(heartbeat); }

    void handle(const JobOutcome& outcome) {
        if (::getppid() == proxy_) ::kill(proxy_, SIGCONT);  // ssh, and so the leader, would wait for a stopped one
        may_outlive_leader_ = false;
        supervisor_.conclude(outcome);
        connection_->close();
    }

    void handle(const auto& /*message_for_a_leader*/) {}

    /// The connection to a frozen leader does not break, since its kernel still answers.
    void watch_leader() {
        heartbeat_timer_.expires_after(heartbeat_period(liveness_));
        heartbeat_timer_.async_wait([this](auto cancelled) {
            if (cancelled || !may_outlive_leader_) return;
            if (is_paused_ || ++missed_heartbeats_ <= heartbeats_until_certain) return watch_leader();
            lose_leader("it gave no sign of life for " + duration_text(2 * liveness_));
        });
    }

    void lose_leader(std::string_view cause) {
        const std::string loss = fmt::format("host {} lost the job's launcher ({})", config_.host_name, cause);
        if (!std::exchange(may_outlive_leader_, false) || !passed_on_.empty())
            return handle(JobOutcome{1, loss + ", and has killed its ranks"});
        connection_->close();
        if (is_paused_) supervisor_.signal_processes(SIGCONT);
        leaderless_.emplace(supervisor_, LeaderlessHost::Setup{loss, config_.grace, liveness_, unadmitted_});
    }

    // Starting many ranks takes long, and the leader's heartbeats wait meanwhile.
    void rank_started() override { connection_->send(AgentHeartbeat{}); }

    void rank_ended(int rank, int wait_status) override { connection_->send(RankEnded{rank, wait_status}); }

    void reaped() override {
        if (has_started_ && !supervisor_.has_processes()) connection_->send(Idle{replacements_});
    }

    void got_user_signal(int signal) override { connection_->send(SignalRanks{signal}); }

    void interrupted(const SignalNotice& notice) override {
        const JobOutcome outcome = ended_by(notice.signal);
        if (!has_started_) return handle(outcome);
        connection_->send(Interrupted{notice.signal});
        if (notice.urgent) return handle(outcome);
        pass_on(notice.signal, notice.reached_group);

        // A leader that works has ended the job by then.
        deadline_.expires_after(config_.grace + 2 * term_to_kill);
        deadline_.async_wait([this, outcome](auto cancelled) {
            if (!cancelled) handle(outcome);
        });
    }

    /// A signal that ends the job may come both from this host and from the leader, and ranks should get it once.
    void pass_on(int signal, pid_t spared_group = 0) {
        if (signal == SIGSTOP || signal == SIGCONT || passed_on_.insert(signal).second) {
            supervisor_.signal_processes(signal, spared_group);
        }
    }

    const AgentConfig& config_;
    Supervisor supervisor_;
    std::optional<Endpoint> leader_;
    std::shared_ptr<AgentConnection> connection_;
    RunTimer deadline_{supervisor_.loop()};
    RunTimer heartbeat_timer_{supervisor_.loop()};
    std::optional<LeaderlessHost> leaderless_;
    std::set<int> passed_on_;
    std::set<int> unadmitted_;
    std::chrono::milliseconds liveness_{};
    int missed_heartbeats_ = 0;
    bool may_outlive_leader_ = false;
    bool is_paused_ = false;  // by the leader
    pid_t proxy_ = ::getppid();
    std::size_t replacements_ = 0;
    bool has_started_ = false;
};

/// The leader admits agents as the coordinator admits ranks, and then says nothing until it is spoken to.
Descriptor connect_to_leader(const AgentConfig& config, std::chrono::milliseconds timeout) {
    const RunClock::PauseDetector pause_detector;
    const auto connection = Connection::connect({.address = config.leader, .key = config.key}, timeout);
    return Descriptor(checked(::fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0), "keep a socket"));
}

}  // namespace

int run_agent(const AgentConfig& config, std::chrono::milliseconds timeout) {
    Descriptor socket = connect_to_leader(config, timeout);
    return be_signal_proxy([&](SignalProxy proxy) { Agent(config, std::move(proxy), std::move(socket)).run(); });
}

}  // namespace tutti::detail
