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
    Agent(const AgentOrders& orders, SignalProxy front, Descriptor socket)
        : orders_(orders),
          supervisor_(*this, std::move(front), orders.share, 0),
          leader_(Endpoint::remote_end(socket.get())),
          link_(std::make_shared<AgentConnection>(supervisor_.loop(), std::move(socket), read_settings({}).liveness)) {}

    [[noreturn]] void run() {
        link_->send(orders_.arrival);
        link_->listen(
            [this](const LauncherMessage& message) { std::visit([this](const auto& order) { obey(order); }, message); },
            [this](std::string_view cause) {
                obey(JobOutcome{1, fmt::format("host {} lost the job's launcher ({}), and has killed its ranks",
                                               orders_.host_name, cause)});
            });
        supervisor_.run();
    }

private:
    void obey(const StartRanks& start) {
        if (!leader_) return;  // the link is broken
        has_started_ = true;
        const std::string found = Address{leader_->host(), start.coordinator_port}.text();
        if (const auto failure = supervisor_.start_ranks(start.coordinator.empty() ? found : start.coordinator)) {
            link_->send(*failure);
        }
    }

    void obey(const SignalRanks& order) {
        if (is_user_signal(order.signal)) return supervisor_.signal_ranks(order.signal);
        pass_on(order.signal);
    }

    void obey(const Replacement& replacement) {
        ++replacements_;
        if (!passed_on_.empty()) return reaped();  // the job is ending
        supervisor_.start_replacement(replacement);
    }

    void obey(const KillRank& order) { supervisor_.kill_rank(order.rank); }
    void obey(const Beat& beat) { link_->send(beat); }

    void obey(const JobOutcome& outcome) {
        if (::getppid() == proxy_) ::kill(proxy_, SIGCONT);  // ssh, and so the leader, would wait for a stopped one
        supervisor_.conclude(outcome);
        link_->close();
    }

    void obey(const auto& /*note_for_a_leader*/) {}

    // Starting many ranks takes long, and the leader's beats wait meanwhile.
    void rank_started() override { link_->send(Beat{}); }

    void rank_ended(int rank, int wait_status) override { link_->send(RankEnded{rank, wait_status}); }

    void reaped() override {
        if (has_started_ && !supervisor_.has_processes()) link_->send(Idle{replacements_});
    }

    void got_user_signal(int signal) override { link_->send(SignalRanks{signal}); }

    void interrupted(const Notice& notice) override {
        const JobOutcome outcome = ended_by(notice.signal);
        if (!has_started_) return obey(outcome);
        link_->send(Interrupted{notice.signal});
        if (notice.urgent) return obey(outcome);
        pass_on(notice.signal, notice.reached_group);

        // A leader that works has ended the job by then.
        deadline_.expires_after(orders_.grace + 2 * term_to_kill);
        deadline_.async_wait([this, outcome](auto cancelled) {
            if (!cancelled) obey(outcome);
        });
    }

    /// A signal that ends the job may come both from this host and from the leader, and ranks should get it once.
    void pass_on(int signal, pid_t spared_group = 0) {
        if (signal == SIGSTOP || signal == SIGCONT || passed_on_.insert(signal).second) {
            supervisor_.signal_processes(signal, spared_group);
        }
    }

    const AgentOrders& orders_;
    Supervisor supervisor_;
    std::optional<Endpoint> leader_;
    std::shared_ptr<AgentConnection> link_;
    boost::asio::steady_timer deadline_{supervisor_.loop()};
    std::set<int> passed_on_;
    pid_t proxy_ = ::getppid();
    std::size_t replacements_ = 0;
    bool has_started_ = false;
};

/// The leader admits agents as the coordinator admits ranks, and then says nothing until it is spoken to.
Descriptor reach_leader(const AgentOrders& orders, std::chrono::milliseconds timeout) {
    const auto connection = Connection::connect({.address = orders.leader, .key = orders.key}, timeout);
    return Descriptor(checked(::fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0), "keep a socket"));
}

}  // namespace

int follow(const AgentOrders& orders, std::chrono::milliseconds timeout) {
    Descriptor socket = reach_leader(orders, timeout);
    return be_signal_proxy([&](SignalProxy front) { Agent(orders, std::move(front), std::move(socket)).run(); });
}

}  // namespace tutti::detail
