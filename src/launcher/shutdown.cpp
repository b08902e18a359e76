#include "launcher/shutdown.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace tutti::detail {

namespace {

bool is_running_member(const RankStatus& status) { return status.is_member && status.is_running(); }

}  // namespace

void Shutdown::rank_ended(int rank, int wait_status) {
    statuses_[rank].wait_status = wait_status;
    assess_failures({rank});
}

void Shutdown::rank_evicted(int rank, std::string reason) {
    if (statuses_[rank].signalled || !statuses_[rank].is_running()) return;
    statuses_[rank].loss_reason = std::move(reason);
    assess_failures({rank});
    terminate_unless_a_rank_can_report();
}

void Shutdown::ranks_lost(std::span<const int> ranks, const std::string& reason) {
    for (const int rank : ranks) {
        RankStatus& status = statuses_[rank];
        if (!status.signalled && !status.loss_reason) status.loss_reason = reason;
        status.wait_status = 0;
    }
    assess_failures({ranks.begin(), ranks.end()});
}

void Shutdown::reaped(bool processes_left) {
    if (processes_left) {
        terminate_unless_a_rank_can_report();
    } else {
        kill();
    }
}

void Shutdown::interrupt(int signal, pid_t reached_group) {
    if (interruption_ == 0) interruption_ = signal;
    if (stage_ == Stage::over) return;
    mark_running_ranks();
    actions_.signal_job(signal, reached_group);
    if (signal == SIGTERM && stage_ < Stage::terminating) {
        // A second TERM could cut short what the first one began.
        stage_ = Stage::terminating;
        give_grace(std::max(grace_, term_to_kill));
    } else {
        begin_grace();
    }
}

void Shutdown::kill() {
    if (std::exchange(stage_, Stage::over) == Stage::over) return;
    mark_running_ranks();
    actions_.finish();
}

void Shutdown::time_is_up() {
    if (const auto grace = std::exchange(running_grace_, std::nullopt))
        cutoff_ = {*grace, std::ranges::count_if(statuses_, is_running_member)};
    if (stage_ == Stage::grace) {
        terminate();
    } else {
        kill();
    }
}

void Shutdown::note_admissions() {
    for (int rank = 0; rank < std::ssize(statuses_); ++rank) {
        if (!statuses_[rank].is_member) statuses_[rank].is_member = actions_.has_admitted(rank);
    }
}

void Shutdown::assess_failures(std::vector<int> ranks) {
    note_admissions();
    std::erase_if(ranks, [&](int rank) { return statuses_[rank].was_tolerated || statuses_[rank].finished_well(); });
    if (has_begun() || ranks.empty()) return;
    if (actions_.tolerates(ranks)) {
        for (const int rank : ranks) statuses_[rank].was_tolerated = true;
    } else {
        fatal_rank_ = ranks.front();
        begin_grace();
    }
}

void Shutdown::begin_grace() {
    if (stage_ != Stage::running) return;
    stage_ = Stage::grace;
    give_grace(grace_);
}

void Shutdown::give_grace(std::chrono::milliseconds grace) {
    running_grace_ = grace;
    actions_.set_timer(grace);
}

void Shutdown::terminate() {
    if (stage_ >= Stage::terminating) return;
    stage_ = Stage::terminating;
    mark_running_ranks();
    actions_.signal_job(SIGTERM, 0);
    running_grace_.reset();
    actions_.set_timer(term_to_kill);
}

void Shutdown::terminate_unless_a_rank_can_report() {
    note_admissions();
    if (std::ranges::none_of(statuses_, is_running_member)) terminate();
}

void Shutdown::mark_running_ranks() {
    for (RankStatus& status : statuses_) status.signalled |= !status.wait_status;
}

}  // namespace tutti::detail
