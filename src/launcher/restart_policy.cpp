#include "launcher/restart_policy.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// A signal to the whole job can end a rank before the launcher hears of it, and so can the death of a host.
constexpr std::chrono::milliseconds respawn_delay{250};

std::string count_text(std::ptrdiff_t ranks) { return fmt::format("{} rank{}", ranks, ranks == 1 ? "" : "s"); }

}  // namespace

RestartPolicy::RestartPolicy(const LaunchPlan& plan, Shutdown& shutdown, Supervisor& supervisor, AgentPool& agents,
                             const CoordinatorServer& coordinator)
    : plan_(plan),
      shutdown_(shutdown),
      supervisor_(supervisor),
      agents_(agents),
      coordinator_(coordinator),
      originals_(plan.hosts.size()),
      hosts_(plan.hosts) {
    std::iota(originals_.begin(), originals_.end(), 0);
}

bool RestartPolicy::tolerates(std::span<const int> ranks) {
    const auto& [min_ranks, replacements] = plan_.tolerance;
    if (!min_ranks || has_start_failed() || supervisor_.output().reader_left()) return false;

    const bool is_open = can_admit();
    std::vector<int> failed;
    for (const int rank : ranks) {
        const RankStatus& status = shutdown_.statuses()[rank];
        if (status.failed() && (status.is_member || is_open)) failed.push_back(rank);
    }
    if (failed.empty() && !is_open) return true;  // replacements that the job no longer needs

    const auto living = std::ranges::count_if(
        shutdown_.statuses(), [](const RankStatus& status) { return status.is_running() || status.finished_well(); });
    auto coming = is_open ? std::min(std::ssize(failed), replacements - std::ssize(delays_)) : 0;
    is_short_ = living + coming < *min_ranks;
    if (is_short_) return false;

    for (const int rank : failed) {
        std::string line = fmt::format("{}; that leaves {}", shutdown_.statuses()[rank].text(rank), count_text(living));
        if (coming-- > 0) line += fmt::format(", and rank {} will replace it", schedule_replacement(rank));
        supervisor_.output().say(line);
    }
    return true;
}

JobOutcome RestartPolicy::outcome() const {
    const std::span<const RankStatus> statuses = shutdown_.statuses();
    const RootCauseTracker& root_causes = coordinator_.root_causes();
    if (const auto rank = shutdown_.fatal_rank())
        return outcome_caused_by(first_cause(statuses, root_causes, *rank), statuses, root_causes,
                                 is_short_ ? shortage_text() : "");
    if (shutdown_.interruption() != 0) return ended_by(shutdown_.interruption());

    std::vector<int> failed = root_causes.suspects();
    std::erase_if(failed, [&](int rank) { return !statuses[rank].is_member || !statuses[rank].failed(); });
    if (failed.empty()) return {};
    if (std::ranges::count_if(statuses, &RankStatus::finished_well) < plan_.tolerance.min_ranks.value_or(0))
        return outcome_caused_by(first_cause(statuses, root_causes, failed.back()), statuses, root_causes,
                                 shortage_text());

    // The others have finished as if this rank had succeeded, so its error is the job's result.
    for (const int rank : failed) {
        const RootCauseTracker::RankHistory& history = root_causes.history(rank);
        if (statuses[rank].has_own_error() && coordinator_.has_admitted(rank) && !history.was_missed &&
            !history.was_left_out)
            return outcome_caused_by(rank, statuses, root_causes,
                                     "no other rank missed it, so none has made up for that");
    }
    std::ranges::sort(failed);
    return {0, "the job finished without " + ranks_text(failed)};
}

/// Whether a member runs that has not left the job.
bool RestartPolicy::can_admit() const {
    const std::span<const RankStatus> statuses = shutdown_.statuses();
    for (int rank = 0; rank < std::ssize(statuses); ++rank) {
        if (statuses[rank].is_member && statuses[rank].is_running() &&
            !coordinator_.root_causes().history(rank).is_gone)
            return true;
    }
    return false;
}

bool RestartPolicy::has_start_failed() const {
    return !coordinator_.has_admitted(0) && coordinator_.root_causes().first_fault();
}

int RestartPolicy::schedule_replacement(int rank) {
    const auto replacement = static_cast<int>(originals_.size());
    originals_.push_back(originals_[rank]);
    shutdown_.add_replacement();
    delays_.emplace_back(supervisor_.loop(), respawn_delay).async_wait([this](auto /*cancelled*/) {
        start_replacement(static_cast<int>(hosts_.size()));
    });
    return replacement;
}

void RestartPolicy::start_replacement(int rank) {
    if (is_stopped_ || shutdown_.has_begun()) return;
    const int original = originals_[rank];
    const std::string host = hosts_.emplace_back(host_for(original));
    if (!can_admit() || has_start_failed()) return;

    const bool was_here = is_own_host(plan_.hosts[original]);
    const auto index = std::count_if(plan_.hosts.begin(), plan_.hosts.begin() + original, [&](const auto& other) {
        return was_here ? is_own_host(other) : other == plan_.hosts[original];
    });
    const Replacement replacement{rank, original, static_cast<int>(index)};
    if (!plan_.agents.empty()) shutdown_.set_host(rank, host);
    if (is_own_host(host)) {
        supervisor_.start_replacement(replacement);
    } else {
        agents_.start_replacement(host, replacement);
    }
}

/// Its own if that lives, or else the one with the fewest running ranks.
std::string RestartPolicy::host_for(int original) const {
    const auto lives = [&](const std::string& host) { return is_own_host(host) || agents_.reaches(host); };
    if (lives(plan_.hosts[original])) return plan_.hosts[original];

    std::map<std::string, int> loads;
    for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
        if (lives(hosts_[rank])) loads[hosts_[rank]] += shutdown_.statuses()[rank].is_running() ? 1 : 0;
    }
    const auto lightest = std::ranges::min_element(loads, {}, [](const auto& entry) { return entry.second; });
    return lightest == loads.end() ? plan_.hosts[original] : lightest->first;
}

// This machine may be listed under several names.
bool RestartPolicy::is_own_host(const std::string& host) const {
    return std::ranges::count(plan_.agents, host, &AgentConfig::host_name) == 0;
}

std::string RestartPolicy::shortage_text() const {
    std::string text = "the job needed " + count_text(plan_.tolerance.min_ranks.value_or(0)) + " (--min-ranks)";
    std::vector<int> unused;
    for (int rank = plan_.own.job_size; rank < std::ssize(originals_); ++rank) {
        if (!shutdown_.statuses()[rank].is_member) unused.push_back(rank);
    }
    if (!unused.empty() && !is_short_) text += ", and never admitted " + ranks_text(unused);
    return text;
}

}  // namespace tutti::detail
