#include "launcher/shutdown.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace tutti::detail {

namespace {

bool is_running_member(const Fate& fate) { return fate.is_member && fate.is_running(); }

}  // namespace

void Shutdown::rank_ended(int rank, int wait_status) {
    fates_[rank].wait_status = wait_status;
    weigh({rank});
}

void Shutdown::rank_fell_silent(int rank, std::string reason) {
    if (fates_[rank].signalled || !fates_[rank].is_running()) return;
    fates_[rank].silence = std::move(reason);
    weigh({rank});
    terminate_unless_a_rank_can_report();
}

void Shutdown::ranks_lost(std::span<const int> ranks, const std::string& reason) {
    for (const int rank : ranks) {
        Fate& fate = fates_[rank];
        if (!fate.signalled && !fate.silence) fate.silence = reason;
        fate.wait_status = 0;
    }
    weigh({ranks.begin(), ranks.end()});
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
    means_.signal_job(signal, reached_group);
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
    means_.finish();
}

void Shutdown::time_is_up() {
    if (const auto grace = std::exchange(running_grace_, std::nullopt))
        cutoff_ = {*grace, std::ranges::count_if(fates_, is_running_member)};
    if (stage_ == Stage::grace) {
        terminate();
    } else {
        kill();
    }
}

void Shutdown::note_admissions() {
    for (int rank = 0; rank < std::ssize(fates_); ++rank) {
        if (!fates_[rank].is_member) fates_[rank].is_member = means_.has_admitted(rank);
    }
}

void Shutdown::weigh(std::vector<int> ranks) {
    note_admissions();
    std::erase_if(ranks, [&](int rank) { return fates_[rank].was_borne || fates_[rank].finished_well(); });
    if (has_begun() || ranks.empty()) return;
    if (means_.bears(ranks)) {
        for (const int rank : ranks) fates_[rank].was_borne = true;
    } else {
        last_straw_ = ranks.front();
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
    means_.set_timer(grace);
}

void Shutdown::terminate() {
    if (stage_ >= Stage::terminating) return;
    stage_ = Stage::terminating;
    mark_running_ranks();
    means_.signal_job(SIGTERM, 0);
    running_grace_.reset();
    means_.set_timer(term_to_kill);
}

void Shutdown::terminate_unless_a_rank_can_report() {
    note_admissions();
    if (std::ranges::none_of(fates_, is_running_member)) terminate();
}

void Shutdown::mark_running_ranks() {
    for (Fate& fate : fates_) fate.signalled |= !fate.wait_status;
}

}  // namespace tutti::detail
