#include "launcher/agent_pool.hpp"

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "control/connection.hpp"
#include "launcher/ssh.hpp"

namespace tutti::detail {

namespace {

/// After one ssh has failed, the others get this long, so that one message can name them all.
constexpr std::chrono::seconds fellow_failure_patience{2};

/// For an agent to kill its ranks and close its link.
constexpr std::chrono::seconds dismissal_patience{3};

constexpr std::size_t spare_visitors = 8;

}  // namespace

AgentPool::AgentPool(Listener& listener, Supervisor& supervisor, const Settings& settings)
    : listener_(listener), supervisor_(supervisor), settings_(settings), timer_(supervisor.loop()) {}

void AgentPool::gather(std::vector<AgentOrders> orders, SocketListener listener, const std::vector<std::string>& ssh) {
    for (AgentOrders& each : orders) members_.push_back({std::move(each)});
    acceptor_ = Acceptor::open(supervisor_.loop(), std::move(listener),
                               {.key = members_.front().orders.key,
                                .most_unproven = members_.size() + spare_visitors,
                                .on_proven = [this](Descriptor socket) { meet(std::move(socket)); },
                                .on_out_of_descriptors = [] {}});
    set_timer(settings_.startup_timeout, [this] {
        for (Member& member : members_) {
            if (member.link || !member.failure.empty()) continue;
            member.failure = fmt::format("it did not come within {} (TUTTI_STARTUP_TIMEOUT)",
                                         duration_text(settings_.startup_timeout));
        }
        give_up_gathering();
    });

    uses_ssh_ = !ssh.empty();
    if (!uses_ssh_) return;
    for (Member& member : members_) {
        member.ssh =
            send_agent(supervisor_, ssh, member.orders, [this, &member](int status) { ssh_ended(member, status); });
    }
}

void AgentPool::tell_all(const LauncherMessage& message) {
    for (const Member& member : members_) {
        if (member.link) member.link->send(message);
    }
}

bool AgentPool::has_processes() const { return std::ranges::any_of(members_, &Member::is_busy); }

bool AgentPool::reaches(const std::string& host) const {
    return std::ranges::any_of(members_,
                               [&](const Member& member) { return member.link && member.orders.host_name == host; });
}

void AgentPool::start_replacement(const std::string& host, const Replacement& replacement) {
    for (Member& member : members_) {
        if (member.orders.host_name != host) continue;
        member.replacements.push_back(replacement.rank);
        member.is_busy = true;
        member.link->send(replacement);
    }
}

void AgentPool::meet(Descriptor socket) {
    const auto link = std::make_shared<AgentConnection>(supervisor_.loop(), std::move(socket), settings_.liveness);
    const auto member = std::make_shared<Member*>();  // once it is admitted
    link->listen(
        [this, member, stranger = std::weak_ptr(link)](const LauncherMessage& message) {
            if (*member != nullptr) return hear(**member, message);
            if (const auto* arrival = std::get_if<Arrival>(&message)) *member = admit(*arrival, stranger.lock());
            if (*member != nullptr) settle_gathering();
        },
        [this, member](std::string_view cause) {
            if (*member != nullptr) link_broke(**member, cause);
        });
}

AgentPool::Member* AgentPool::admit(const Arrival& arrival, const std::shared_ptr<AgentConnection>& link) {
    const auto member = std::ranges::find(members_, arrival, [](const Member& each) { return each.orders.arrival; });
    if (member == members_.end()) {
        link->send(JobOutcome{2, "the first host was given other hosts or another -n: run the same command on each"});
    } else if (member->link || stage_ != Stage::gathering) {
        link->send(
            JobOutcome{1, fmt::format("the job has had a launcher for host {} already", member->orders.host_name)});
    } else {
        member->link = link;
        return &*member;
    }
    return nullptr;
}

void AgentPool::settle_gathering() {
    const auto has_failed = [](const Member& member) { return !member.failure.empty(); };
    if (!std::ranges::all_of(members_, [&](const Member& member) { return member.link || has_failed(member); })) return;
    if (std::ranges::any_of(members_, has_failed)) return give_up_gathering();

    stage_ = Stage::working;
    beat();
    for (Member& member : members_) member.is_busy = true;
    listener_.assembled(members_.front().link->local_end().host());
}

void AgentPool::give_up_gathering() {
    std::vector<std::string> failures;
    for (const Member& member : members_) {
        if (member.failure.empty()) continue;
        failures.push_back(fmt::format("cannot start {} on host {}: {}", ranks_text(member.orders.share.ranks),
                                       member.orders.host_name, member.failure));
    }
    listener_.cannot_start({1, fmt::to_string(fmt::join(failures, "\ntutti: "))});
}

// Beats are counted, and not time, so that a pause of this process is held against no agent.
void AgentPool::beat() {
    constexpr std::chrono::milliseconds shortest{10};
    constexpr std::chrono::milliseconds longest = std::chrono::hours(24);
    set_timer(std::clamp(settings_.liveness / heartbeats_per_liveness, shortest, longest), [this] {
        for (Member& member : members_) {
            if (!member.link || stage_ != Stage::working) continue;
            if (member.missed_beats++ < heartbeats_per_liveness) {
                member.link->send(Beat{});
                continue;
            }
            member.link->close();
            link_broke(member, fmt::format("it gave no sign of life for {}", duration_text(settings_.liveness)));
        }
        if (stage_ == Stage::working) beat();
    });
}

void AgentPool::hear(Member& member, const LauncherMessage& message) {
    if (stage_ != Stage::working) return;
    member.missed_beats = 0;
    const AgentOrders& orders = member.orders;
    if (const auto* end = std::get_if<RankEnded>(&message)) {
        if (std::ranges::binary_search(orders.share.ranks, end->rank) ||
            std::ranges::binary_search(member.replacements, end->rank)) {
            member.has_results |= end->wait_status == 0;
            listener_.remote_rank_ended(end->rank, end->wait_status);
        }
    } else if (const auto* idle = std::get_if<Idle>(&message)) {
        member.is_busy = idle->replacements != member.replacements.size();
        listener_.host_became_idle();
    } else if (const auto* interrupted = std::get_if<Interrupted>(&message)) {
        listener_.host_interrupted(orders.host_name, interrupted->signal);
    } else if (const auto* request = std::get_if<SignalRanks>(&message)) {
        if (is_user_signal(request->signal)) listener_.host_got_user_signal(orders.host_name, request->signal);
    } else if (const auto* failure = std::get_if<JobOutcome>(&message)) {
        listener_.cannot_start({failure->status, failure->summary + host_suffix(orders.host_name)});
    }
}

// While the crew gathers, a launcher that a user started may go and come again.
void AgentPool::link_broke(Member& member, std::string_view cause) {
    member.link.reset();
    if (stage_ != Stage::gathering && cause != AgentConnection::closed_by_other_end) end_ssh(member);
    if (stage_ == Stage::working) {
        lose(member, fmt::format("its launcher: {}", cause));
    } else if (stage_ == Stage::dismissed) {
        settle_dismissal();
    }
}

void AgentPool::ssh_ended(Member& member, int wait_status) {
    member.ssh = 0;
    if (const auto link = std::exchange(member.link, nullptr)) link->close();
    if (wait_status != 0 && member.has_results) {
        output_failure_ = fmt::format("output from host {} may be missing: {}", member.orders.host_name,
                                      ssh_ending_text(wait_status));
    }
    if (stage_ == Stage::dismissed) return settle_dismissal();
    if (stage_ == Stage::working) return lose(member, "its connection: " + ssh_ending_text(wait_status));

    const bool is_first = std::ranges::all_of(members_, [](const Member& other) { return other.failure.empty(); });
    member.failure = ssh_ending_text(wait_status);
    if (is_first) set_timer(fellow_failure_patience, [this] { give_up_gathering(); });
    settle_gathering();
}

void AgentPool::lose(Member& member, const std::string& what) {
    if (!std::exchange(member.is_busy, false)) return;
    std::vector<int> ranks = member.orders.share.ranks;
    std::ranges::copy(member.replacements, std::back_inserter(ranks));
    listener_.ranks_lost(ranks, "was lost with " + what);
    if (stage_ == Stage::working) listener_.host_became_idle();
}

void AgentPool::dismiss(const JobOutcome& outcome, std::function<void()> done) {
    stage_ = Stage::dismissed;
    on_dismissed_ = std::move(done);
    if (acceptor_) acceptor_->close();
    tell_all(uses_ssh_ ? JobOutcome{} : outcome);
    for (Member& member : members_) {
        if (!member.link) end_ssh(member);
    }
    limit_dismissal();
    settle_dismissal();
}

void AgentPool::hurry() {
    if (!std::exchange(is_hurried_, true) && stage_ == Stage::dismissed) limit_dismissal();
}

// An agent that has closed its link may still have output for a slow reader.
void AgentPool::limit_dismissal() {
    set_timer(dismissal_patience, [this] {
        for (Member& member : members_) {
            if (member.link || is_hurried_) end_ssh(member);
            if (const auto link = std::exchange(member.link, nullptr)) link->close();
        }
        settle_dismissal();
    });
}

void AgentPool::end_ssh(const Member& member) {
    if (member.ssh != 0) ::kill(-member.ssh, SIGKILL);
}

void AgentPool::settle_dismissal() {
    if (std::ranges::any_of(members_, [](const Member& member) { return member.link || member.ssh != 0; })) return;
    if (const auto done = std::exchange(on_dismissed_, nullptr)) done();
}

void AgentPool::set_timer(std::chrono::milliseconds delay, std::function<void()> action) {
    timer_.expires_after(delay);
    timer_.async_wait([this, stage = stage_, action = std::move(action)](auto cancelled) {
        if (!cancelled && stage_ == stage) action();
    });
}

}  // namespace tutti::detail
