#include "launcher/leaderless_host.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "launcher/messages.hpp"

namespace tutti::detail {

namespace {

std::vector<RankStatus> statuses_of(const Supervisor& supervisor) {
    std::vector<RankStatus> statuses;
    for (const auto& [rank, wait_status] : supervisor.wait_statuses()) statuses.push_back({wait_status});
    return statuses;
}

}  // namespace

LeaderlessHost::LeaderlessHost(Supervisor& supervisor, Setup setup)
    : supervisor_(supervisor),
      setup_(std::move(setup)),
      ticks_stopped_(supervisor.wait_statuses().size()),
      shutdown_(*this, statuses_of(supervisor), setup_.grace) {
    for (const auto& [rank, wait_status] : supervisor.wait_statuses()) {
        ranks_.push_back(rank);
        if (wait_status) tolerated_by_leader_.insert(rank);
    }
    supervisor_.hand_over(*this);
    if (tolerated_by_leader_.size() < ranks_.size())
        supervisor_.output().say(setup_.cause + "; its ranks go on if they are with the job's majority");
    watch_for_stops();
    reaped();
}

void LeaderlessHost::rank_ended(int rank, int wait_status) {
    const auto place = std::ranges::find(ranks_, rank);
    if (place != ranks_.end()) shutdown_.rank_ended(static_cast<int>(place - ranks_.begin()), wait_status);
}

void LeaderlessHost::interrupted(const SignalNotice& notice) {
    shutdown_.interrupt(notice.signal, notice.reached_group);
    if (notice.urgent) shutdown_.kill();
}

bool LeaderlessHost::tolerates(std::span<const int> places) {
    if (supervisor_.output().reader_left()) return false;
    if (std::ranges::any_of(shutdown_.statuses(), &RankStatus::is_running)) {
        for (const int place : places) supervisor_.output().say(shutdown_.statuses()[place].text(ranks_[place]));
    }
    return true;
}

void LeaderlessHost::set_timer(std::chrono::milliseconds delay) {
    shutdown_timer_.expires_after(delay);
    shutdown_timer_.async_wait([this](auto cancelled) {
        if (!cancelled && shutdown_timer_.expiry() <= RunClock::now()) shutdown_.time_is_up();
    });
}

void LeaderlessHost::finish() { supervisor_.conclude(outcome()); }

/// No coordinator tells this launcher that it has put out a stopped rank, which would never end.
void LeaderlessHost::watch_for_stops() {
    stop_timer_.expires_after(heartbeat_period(setup_.liveness));
    stop_timer_.async_wait([this](auto cancelled) {
        if (cancelled || shutdown_.has_begun()) return;
        for (int place = 0; place < std::ssize(ranks_); ++place) {
            int& ticks = ticks_stopped_[place];
            ticks = supervisor_.is_stopped(ranks_[place]) ? ticks + 1 : 0;
            if (ticks <= heartbeats_until_certain) continue;
            supervisor_.kill_rank(ranks_[place]);
            shutdown_.rank_evicted(place, "was stopped for " + duration_text(2 * setup_.liveness));
        }
        watch_for_stops();
    });
}

/// Nothing tells whether the other ranks have made up for a rank's own error, so that counts. A loss does not, if a
/// rank of this host has gone on to finish.
JobOutcome LeaderlessHost::outcome() const {
    const auto ending = [&](int status, const std::string& text) {
        return JobOutcome{status, fmt::format("{}; {}", setup_.cause, text)};
    };
    const auto blame = [&](int place) {
        const RankStatus& status = shutdown_.statuses()[place];
        return ending(std::max(exit_status(status.wait_status.value_or(0)), 1), status.text(ranks_[place]));
    };
    if (const auto place = shutdown_.fatal_rank()) return blame(*place);
    if (const int signal = shutdown_.interruption(); signal != 0)
        return ending(128 + signal, "its ranks were ended by " + signal_text(signal));

    std::vector<int> finished;
    std::vector<int> failed;
    std::optional<int> first_failed;
    for (int place = 0; place < std::ssize(ranks_); ++place) {
        const RankStatus& status = shutdown_.statuses()[place];
        const int rank = ranks_[place];
        if (status.has_own_error() && !tolerated_by_leader_.contains(rank) && !setup_.unadmitted.contains(rank))
            return blame(place);
        (status.finished_well() ? finished : failed).push_back(rank);
        if (!first_failed && !status.finished_well()) first_failed = place;
    }
    if (finished.empty()) return blame(first_failed.value_or(0));
    return ending(0, ranks_text(finished) + " finished" + (failed.empty() ? "" : " without " + ranks_text(failed)));
}

}  // namespace tutti::detail
