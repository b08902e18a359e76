#include "launcher/agent.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/text.hpp"
#include "bootstrap/settings.hpp"
#include "control/address.hpp"
#include "control/connection.hpp"
#include "launcher/agent_connection.hpp"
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
                std::visit([this](const auto& request) { handle(request); }, message);
            },
            [this](std::string_view cause) {
                handle(JobOutcome{1, fmt::format("host {} lost the job's launcher ({}), and has killed its ranks",
                                                 config_.host_name, cause)});
            });
        supervisor_.run();
    }

private:
    void handle(const StartRanks& start) {
        if (!leader_) return;  // the connection is broken
        has_started_ = true;
        const std::string found = Address{leader_->host(), start.coordinator_port}.text();
        if (const auto failure = supervisor_.start_ranks(start.coordinator.empty() ? found : start.coordinator)) {
            connection_->send(*failure);
        }
    }

    void handle(const SignalRanks& request) {
        if (is_user_signal(request.signal)) return supervisor_.signal_ranks(request.signal);
        pass_on(request.signal);
    }

    void handle(const Replacement& replacement) {
        ++replacements_;
        if (!passed_on_.empty()) return reaped();  // the job is ending
        supervisor_.start_replacement(replacement);
    }

    void handle(const KillRank& request) { supervisor_.kill_rank(request.rank); }
    void handle(const AgentHeartbeat& heartbeat) { connection_->send(heartbeat); }

    void handle(const JobOutcome& outcome) {
        if (::getppid() == proxy_) ::kill(proxy_, SIGCONT);  // ssh, and so the leader, would wait for a stopped one
        supervisor_.conclude(outcome);
        connection_->close();
    }

    void handle(const auto& /*message_for_a_leader*/) {}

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
    boost::asio::steady_timer deadline_{supervisor_.loop()};
    std::set<int> passed_on_;
    pid_t proxy_ = ::getppid();
    std::size_t replacements_ = 0;
    bool has_started_ = false;
};

/// The leader admits agents as the coordinator admits ranks, and then says nothing until it is spoken to.
Descriptor connect_to_leader(const AgentConfig& config, std::chrono::milliseconds timeout) {
    const auto connection = Connection::connect({.address = config.leader, .key = config.key}, timeout);
    return Descriptor(checked(::fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0), "keep a socket"));
}

}  // namespace

int run_agent(const AgentConfig& config, std::chrono::milliseconds timeout) {
    Descriptor socket = connect_to_leader(config, timeout);
    return be_signal_proxy([&](SignalProxy proxy) { Agent(config, std::move(proxy), std::move(socket)).run(); });
}

}  // namespace tutti::detail
