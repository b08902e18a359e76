#include "launcher/leader.hpp"

#include <sys/wait.h>

#include <boost/asio/post.hpp>

#include <csignal>

#include "base/run_timer.hpp"
#include "base/text.hpp"
#include "control/coordinator/server.hpp"
#include "launcher/agent_pool.hpp"
#include "launcher/leaderless_host.hpp"
#include "launcher/restart_policy.hpp"
#include "launcher/shutdown.hpp"
#include "launcher/supervisor.hpp"
#include "trace/file.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t descriptors_per_agent = 3;  // ssh's stdout and stderr, and the connection

std::vector<RankStatus> initial_statuses(const LaunchPlan& plan) {
    std::vector<RankStatus> statuses;
    for (const std::string& host : plan.hosts) statuses.push_back({.host = plan.agents.empty() ? "" : host});
    return statuses;
}

SocketListener open_rendezvous(const Address& address, const Settings& settings) {
    first_ip_interface(settings.interfaces);  // an unknown one has a message of its own
    try {
        return SocketListener::at(address, settings.interfaces);
    } catch (const Error&) {
        throw Error(Errc::system, fmt::format("the first host cannot listen at --rendezvous {}: give it an address of "
                                              "its own, and a port that is free",
                                              address.text()));
    }
}

class Leader final : Supervisor::Role, Shutdown::Actions, AgentPool::Listener {
public:
    Leader(const LaunchPlan& plan, SignalProxy proxy)
        : plan_(plan),
          supervisor_(*this, std::move(proxy), plan.own,
                      plan.hosts.size() + descriptors_per_agent * plan.agents.size()),
          shutdown_(*this, initial_statuses(plan), plan.grace),
          agents_(*this, supervisor_, settings_) {}

    [[noreturn]] void run() {
        if (!settings_.trace.empty()) const TraceFile empty(settings_.trace);  // to refuse a bad path at once
        if (plan_.agents.empty()) {
            serve_coordinator(SocketListener::at(Address::random()));
            start_ranks({coordinator_->address()});
        } else {
            start_agents();
        }
        supervisor_.run();
    }

private:
    void serve_coordinator(SocketListener listener) {
        coordinator_port_ = listener.port;
        coordinator_.emplace(
            supervisor_.loop(), plan_.own.job_size, std::move(listener), plan_.key,
            [this](int rank, std::string why) { rank_evicted(rank, std::move(why)); }, plan_.tolerance.replacements);
        coordinator_->trace_to(settings_.trace);
        coordinator_->on_outvoted([this] { outvoted(); });
        restart_policy_.emplace(plan_, shutdown_, supervisor_, agents_, *coordinator_);
    }

    // In a job that may go on for long, it must not wake, nor hold what its replacement needs.
    void rank_evicted(int rank, std::string why) {
        if (leaderless_) return;
        if (plan_.tolerance.min_ranks && !shutdown_.statuses()[rank].signalled) {
            supervisor_.kill_rank(rank);
            agents_.tell_all(KillRank{rank});
        }
        shutdown_.rank_evicted(rank, std::move(why));
    }

    /// Most ranks are out of reach, and may be going on under a coordinator of their own. So this launcher must no
    /// longer decide anything for other hosts. It gives up its role once the present event has been handled.
    void outvoted() {
        if (shutdown_.has_begun() || std::exchange(is_outvoted_, true)) return;
        restart_policy_->stop();
        boost::asio::post(supervisor_.loop(), [this] {
            is_outvoted_ = !shutdown_.has_begun();  // a signal may have come between
            if (!is_outvoted_) return reaped();
            agents_.release();
            const std::string cause = fmt::format("host {} lost touch with the job's majority", plan_.hosts.front());
            coordinator_->stop_admitting({Errc::peer_lost, "the job cannot start: " + cause});
            std::set<int> unadmitted;
            for (const auto& [rank, wait_status] : supervisor_.wait_statuses()) {
                if (!has_admitted(rank)) unadmitted.insert(rank);
            }
            leaderless_.emplace(supervisor_, LeaderlessHost::Setup{cause, plan_.grace, settings_.liveness, unadmitted});
        });
    }

    void start_agents() {
        SocketListener listener = plan_.rendezvous ? open_rendezvous(*plan_.rendezvous, settings_)
                                                   : SocketListener::on_network(settings_.ports, settings_.interfaces);
        serve_coordinator(SocketListener::on_network(settings_.ports, settings_.interfaces));
        std::vector<AgentConfig> agents = plan_.agents;
        for (AgentConfig& config : agents) config.leader = listener.address;
        agents_.await_agents(std::move(agents), std::move(listener),
                             plan_.rendezvous ? std::vector<std::string>{} : plan_.ssh);
    }

    // Ranks take the interface that leads to the coordinator, so those of this host must not be sent to loopback.
    void all_connected(const std::string& own_address) override {
        // A rendezvous need not be on the interface to which the coordinator is confined.
        const bool is_elsewhere = plan_.rendezvous && first_ip_interface(settings_.interfaces);
        const std::string coordinator = is_elsewhere ? coordinator_->address() : "";
        const int min_ranks = plan_.rendezvous ? plan_.tolerance.min_ranks.value_or(0) : 0;
        agents_.tell_all(StartRanks{coordinator_port_, coordinator, min_ranks, settings_.liveness});
        start_ranks({is_elsewhere ? coordinator : Address{own_address, coordinator_port_}.text(), min_ranks});
    }

    void start_ranks(const FirstCoordinator& coordinator) {
        has_started_ = true;
        if (auto failure = supervisor_.start_ranks(coordinator)) {
            failure->summary += host_suffix(shutdown_.statuses()[plan_.own.ranks.front()].host);
            cannot_start(*failure);
        }
    }

    void cannot_start(const JobOutcome& outcome) override {
        start_failure_ = outcome;
        shutdown_.kill();
    }

    // Starting many ranks takes long, and the heartbeats wait meanwhile.
    void rank_started() override { agents_.tell_all(AgentHeartbeat{}); }

    void rank_ended(int rank, int wait_status) override {
        coordinator_->process_ended(rank, ending_text(wait_status));
        shutdown_.rank_ended(rank, wait_status);
    }

    void remote_rank_ended(int rank, int wait_status) override {
        rank_ended(rank, wait_status);
        shutdown_.reaped(true);
    }

    void host_became_idle() override { reaped(); }

    void ranks_lost(std::span<const int> ranks, const std::string& reason) override {
        std::vector<int> lost(ranks.begin(), ranks.end());
        std::erase_if(lost, [&](int rank) { return shutdown_.statuses()[rank].wait_status.has_value(); });
        for (const int rank : lost) coordinator_->lose({rank, reason, RankLoss::Kind::vanished});
        shutdown_.ranks_lost(lost, reason);
    }

    bool tolerates(std::span<const int> ranks) override { return is_outvoted_ || restart_policy_->tolerates(ranks); }
    bool has_admitted(int replacement) const override { return coordinator_->has_admitted(replacement); }

    void reaped() override {
        if (has_started_ && !is_outvoted_) shutdown_.reaped(agents_.has_processes() || supervisor_.has_processes());
    }

    void interrupted(const SignalNotice& notice) override {
        agents_.hurry();
        if (!notice.urgent && std::exchange(agents_signal_, 0) == notice.signal) return;  // one signal to all hosts
        shutdown_.interrupt(notice.signal, notice.reached_group);
        if (outcome_ && outcome_->status == 0) outcome_->status = 128 + notice.signal;
        if (notice.urgent || !has_started_) shutdown_.kill();
    }

    void host_interrupted(const std::string& host, int signal) override {
        if (shutdown_.interruption() != 0) return;
        agents_signal_ = signal;
        shutdown_.interrupt(signal, 0);
        interrupted_host_ = host;
    }

    void got_user_signal(int signal) override { host_got_user_signal({}, signal); }

    void host_got_user_signal(const std::string& host, int signal) override {
        if (!duplicates_.is_new(signal, host)) return;
        agents_.tell_all(SignalRanks{signal});
        supervisor_.signal_ranks(signal);
    }

    void paused_or_resumed(int signal) override { agents_.tell_all(SignalRanks{signal}); }

    void signal_job(int signal, pid_t spared_group) override {
        agents_.tell_all(SignalRanks{signal});
        supervisor_.signal_processes(signal, spared_group);
    }

    void set_timer(std::chrono::milliseconds delay) override {
        timer_.expires_after(delay);
        timer_.async_wait([this](auto cancelled) {
            if (!cancelled && timer_.expiry() <= RunClock::now()) shutdown_.time_is_up();
        });
    }

    void finish() override {
        supervisor_.kill_processes();
        for (int rank = 0; rank < std::ssize(shutdown_.statuses()); ++rank) {
            if (!shutdown_.statuses()[rank].wait_status) shutdown_.rank_ended(rank, W_EXITCODE(0, SIGKILL));
        }
        outcome_ = start_failure_ ? *start_failure_ : restart_policy_->outcome();
        if (!start_failure_) outcome_->summary += how_it_was_ended();
        agents_.shut_down(*outcome_, [this] {
            coordinator_->close();
            const bool lost_output = !agents_.output_failure().empty() && !supervisor_.output().reader_left();
            if (outcome_->status == 0 && lost_output) outcome_ = {1, agents_.output_failure()};
            supervisor_.conclude(*outcome_);
        });
    }

    /// Follows the cause in the last line. After a failure, that has counted the ranks which the launcher ended.
    std::string how_it_was_ended() const {
        std::string text = shutdown_.fatal_rank() ? "" : host_suffix(interrupted_host_);
        const auto& cutoff = shutdown_.cutoff();
        if (!cutoff) return text;
        if (!shutdown_.fatal_rank()) {
            text += cutoff->ranks == 0
                        ? "; the launcher ended the ranks' remaining processes"
                        : fmt::format("; the launcher ended {} rank{}", cutoff->ranks, cutoff->ranks == 1 ? "" : "s");
        }
        return fmt::format("{} when the grace of {} ran out (--grace)", text, duration_text(cutoff->grace));
    }

    const LaunchPlan& plan_;
    const Settings settings_ = read_settings({});
    Supervisor supervisor_;
    Shutdown shutdown_;
    AgentPool agents_;
    RunTimer timer_{supervisor_.loop()};
    std::optional<CoordinatorServer> coordinator_;
    std::optional<RestartPolicy> restart_policy_;
    std::optional<LeaderlessHost> leaderless_;
    std::uint16_t coordinator_port_ = 0;
    bool is_outvoted_ = false;
    bool has_started_ = false;
    int agents_signal_ = 0;
    std::string interrupted_host_;
    DuplicateSignals duplicates_;
    std::optional<JobOutcome> start_failure_;
    std::optional<JobOutcome> outcome_;
};

}  // namespace

int run_leader(const LaunchPlan& plan) {
    return be_signal_proxy([&](SignalProxy proxy) { Leader(plan, std::move(proxy)).run(); });
}

}  // namespace tutti::detail
