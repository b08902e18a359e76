#include "launcher/agent_pool.hpp"

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "control/connection.hpp"
#include "launcher/ssh.hpp"

namespace tutti::detail {

namespace {

/// After one ssh has failed, the others get this long, so that one message can name them all.
constexpr std::chrono::seconds other_failures_delay{2};

/// For an agent to kill its ranks and close its connection.
constexpr std::chrono::seconds agent_exit_timeout{3};

/// The ranks of a killed agent die a moment after it. Their own sockets then prove their end, so no vote is needed.
constexpr std::chrono::milliseconds killed_ranks_delay{100};

constexpr std::size_t extra_unproven = 8;

}  // namespace

AgentPool::AgentPool(Listener& listener, Supervisor& supervisor, const Settings& settings)
    : listener_(listener), supervisor_(supervisor), settings_(settings), timer_(supervisor.loop()) {}

void AgentPool::await_agents(std::vector<AgentConfig> configs, SocketListener listener,
                             const std::vector<std::string>& ssh) {
    for (AgentConfig& each : configs) agents_.push_back({std::move(each)});
    acceptor_ = Acceptor::open(supervisor_.loop(), std::move(listener),
                               {.key = agents_.front().config.key,
                                .most_unproven = agents_.size() + extra_unproven,
                                .on_proven = [this](Descriptor socket) { accept_agent(std::move(socket)); },
                                .on_out_of_descriptors = [] {}});
    set_timer(settings_.startup_timeout, [this] {
        for (AgentState& agent : agents_) {
            if (agent.connection || !agent.failure.empty()) continue;
            agent.failure = fmt::format("it did not come within {} (TUTTI_STARTUP_TIMEOUT)",
                                        duration_text(settings_.startup_timeout));
        }
        give_up_connecting();
    });

    uses_ssh_ = !ssh.empty();
    if (!uses_ssh_) return;
    for (AgentState& agent : agents_) {
        agent.ssh =
            start_agent(supervisor_, ssh, agent.config, [this, &agent](int status) { ssh_ended(agent, status); });
    }
}

void AgentPool::tell_all(const LauncherMessage& message) {
    for (const AgentState& agent : agents_) {
        if (agent.connection) agent.connection->send(message);
    }
}

bool AgentPool::has_processes() const { return std::ranges::any_of(agents_, &AgentState::is_busy); }

bool AgentPool::reaches(const std::string& host) const {
    return std::ranges::any_of(
        agents_, [&](const AgentState& agent) { return agent.connection && agent.config.host_name == host; });
}

void AgentPool::start_replacement(const std::string& host, const Replacement& replacement) {
    for (AgentState& agent : agents_) {
        if (agent.config.host_name != host) continue;
        agent.replacements.push_back(replacement.rank);
        agent.unadmitted.push_back(replacement.rank);
        agent.is_busy = true;
        agent.connection->send(replacement);
    }
}

void AgentPool::accept_agent(Descriptor socket) {
    const auto connection =
        std::make_shared<AgentConnection>(supervisor_.loop(), std::move(socket), settings_.liveness);
    const auto agent = std::make_shared<AgentState*>();  // once it is admitted
    connection->listen(
        [this, agent, weak_connection = std::weak_ptr(connection)](const LauncherMessage& message) {
            if (*agent != nullptr) return handle(**agent, message);
            if (const auto* hello = std::get_if<AgentHello>(&message)) *agent = admit(*hello, weak_connection.lock());
            if (*agent != nullptr) settle_connecting();
        },
        [this, agent](std::string_view cause) {
            if (*agent != nullptr) connection_broke(**agent, cause);
        });
}

AgentPool::AgentState* AgentPool::admit(const AgentHello& hello, const std::shared_ptr<AgentConnection>& connection) {
    const auto agent = std::ranges::find(agents_, hello, [](const AgentState& each) { return each.config.hello; });
    if (agent == agents_.end()) {
        connection->send(
            JobOutcome{2, "the first host was given other hosts or another -n: run the same command on each"});
    } else if (agent->connection || stage_ != Stage::connecting) {
        connection->send(
            JobOutcome{1, fmt::format("the job has had a launcher for host {} already", agent->config.host_name)});
    } else {
        agent->connection = connection;
        return &*agent;
    }
    return nullptr;
}

void AgentPool::settle_connecting() {
    const auto has_failed = [](const AgentState& agent) { return !agent.failure.empty(); };
    if (!std::ranges::all_of(agents_, [&](const AgentState& agent) { return agent.connection || has_failed(agent); }))
        return;
    if (std::ranges::any_of(agents_, has_failed)) return give_up_connecting();

    stage_ = Stage::working;
    send_heartbeats();
    for (AgentState& agent : agents_) agent.is_busy = true;
    listener_.all_connected(agents_.front().connection->local_end().host());
}

void AgentPool::give_up_connecting() {
    std::vector<std::string> failures;
    for (const AgentState& agent : agents_) {
        if (agent.failure.empty()) continue;
        failures.push_back(fmt::format("cannot start {} on host {}: {}", ranks_text(agent.config.assignment.ranks),
                                       agent.config.host_name, agent.failure));
    }
    listener_.cannot_start({1, fmt::to_string(fmt::join(failures, "\ntutti: "))});
}

// Heartbeats are counted, and not time, so that a pause of this process is held against no agent.
void AgentPool::send_heartbeats() {
    set_timer(heartbeat_period(settings_.liveness), [this] {
        for (AgentState& agent : agents_) {
            if (!agent.connection || stage_ != Stage::working) continue;
            if (agent.missed_heartbeats++ < heartbeats_per_liveness) {
                agent.connection->send(AgentHeartbeat{});
                tell_of_admissions(agent);
                continue;
            }
            agent.connection->close();
            connection_broke(agent, fmt::format("it gave no sign of life for {}", duration_text(settings_.liveness)));
        }
        if (stage_ == Stage::working) send_heartbeats();
    });
}

void AgentPool::tell_of_admissions(AgentState& agent) {
    std::erase_if(agent.unadmitted, [&](int rank) {
        const bool is_admitted = listener_.has_admitted(rank);
        if (is_admitted) agent.connection->send(Admitted{rank});
        return is_admitted;
    });
}

void AgentPool::handle(AgentState& agent, const LauncherMessage& message) {
    if (stage_ != Stage::working) return;
    agent.missed_heartbeats = 0;
    const AgentConfig& config = agent.config;
    if (const auto* end = std::get_if<RankEnded>(&message)) {
        if (std::ranges::binary_search(config.assignment.ranks, end->rank) ||
            std::ranges::binary_search(agent.replacements, end->rank)) {
            agent.has_results |= end->wait_status == 0;
            listener_.remote_rank_ended(end->rank, end->wait_status);
        }
    } else if (const auto* idle = std::get_if<Idle>(&message)) {
        agent.is_busy = idle->replacements != agent.replacements.size();
        listener_.host_became_idle();
    } else if (const auto* interrupted = std::get_if<Interrupted>(&message)) {
        listener_.host_interrupted(config.host_name, interrupted->signal);
    } else if (const auto* request = std::get_if<SignalRanks>(&message)) {
        if (is_user_signal(request->signal)) listener_.host_got_user_signal(config.host_name, request->signal);
    } else if (const auto* failure = std::get_if<JobOutcome>(&message)) {
        listener_.cannot_start({failure->status, failure->summary + host_suffix(config.host_name)});
    }
}

// While the agents connect, a launcher that a user started may go and come again.
void AgentPool::connection_broke(AgentState& agent, std::string_view cause) {
    agent.connection.reset();
    if (stage_ != Stage::connecting && cause != AgentConnection::closed_by_other_end) end_ssh(agent);
    if (stage_ == Stage::working) {
        const std::string what = fmt::format("its launcher: {}", cause);
        if (uses_ssh_ || cause != AgentConnection::closed_by_other_end) return lose(agent, what);
        loss_delays_.emplace_back(supervisor_.loop(), killed_ranks_delay)
            .async_wait([this, &agent, what](auto /*cancelled*/) {
                if (stage_ == Stage::working) lose(agent, what);
            });
    } else if (stage_ == Stage::shutting_down) {
        settle_shutdown();
    }
}

void AgentPool::ssh_ended(AgentState& agent, int wait_status) {
    agent.ssh = 0;
    if (const auto connection = std::exchange(agent.connection, nullptr)) connection->close();
    if (wait_status != 0 && agent.has_results) {
        output_failure_ =
            fmt::format("output from host {} may be missing: {}", agent.config.host_name, ssh_ending_text(wait_status));
    }
    if (stage_ == Stage::shutting_down) return settle_shutdown();
    if (stage_ == Stage::working) return lose(agent, "its connection: " + ssh_ending_text(wait_status));

    const bool is_first = std::ranges::all_of(agents_, [](const AgentState& other) { return other.failure.empty(); });
    agent.failure = ssh_ending_text(wait_status);
    if (is_first) set_timer(other_failures_delay, [this] { give_up_connecting(); });
    settle_connecting();
}

void AgentPool::lose(AgentState& agent, const std::string& what) {
    if (!std::exchange(agent.is_busy, false)) return;
    std::vector<int> ranks = agent.config.assignment.ranks;
    std::ranges::copy(agent.replacements, std::back_inserter(ranks));
    listener_.ranks_lost(ranks, "was lost with " + what);
    if (stage_ == Stage::working) listener_.host_became_idle();
}

void AgentPool::shut_down(const JobOutcome& outcome, std::function<void()> done) {
    stage_ = Stage::shutting_down;
    on_shut_down_ = std::move(done);
    if (acceptor_) acceptor_->close();
    tell_all(uses_ssh_ ? JobOutcome{} : outcome);
    for (AgentState& agent : agents_) {
        if (!agent.connection) end_ssh(agent);
    }
    limit_shutdown();
    settle_shutdown();
}

void AgentPool::release() {
    stage_ = Stage::shutting_down;
    acceptor_->close();
    for (AgentState& agent : agents_) {
        if (const auto connection = std::exchange(agent.connection, nullptr)) connection->close();
    }
}

void AgentPool::hurry() {
    if (!std::exchange(is_hurried_, true) && stage_ == Stage::shutting_down) limit_shutdown();
}

// An agent that has closed its connection may still have output for a slow reader.
void AgentPool::limit_shutdown() {
    set_timer(agent_exit_timeout, [this] {
        for (AgentState& agent : agents_) {
            if (agent.connection || is_hurried_) end_ssh(agent);
            if (const auto connection = std::exchange(agent.connection, nullptr)) connection->close();
        }
        settle_shutdown();
    });
}

void AgentPool::end_ssh(const AgentState& agent) {
    if (agent.ssh != 0) ::kill(-agent.ssh, SIGKILL);
}

void AgentPool::settle_shutdown() {
    if (std::ranges::any_of(agents_, [](const AgentState& agent) { return agent.connection || agent.ssh != 0; }))
        return;
    if (const auto done = std::exchange(on_shut_down_, nullptr)) done();
}

void AgentPool::set_timer(std::chrono::milliseconds delay, std::function<void()> action) {
    timer_.expires_after(delay);
    timer_.async_wait([this, stage = stage_, action = std::move(action)](auto cancelled) {
        if (!cancelled && stage_ == stage) action();
    });
}

}  // namespace tutti::detail
