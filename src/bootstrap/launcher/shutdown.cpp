#include "bootstrap/launcher/shutdown.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace tutti::detail {

void Shutdown::rank_ended(int rank, int wait_status) {
    fates_[rank].wait_status = wait_status;
    if (fates_[rank].failed()) begin_grace();
}

void Shutdown::rank_fell_silent(int rank, std::string reason) {
    if (fates_[rank].signalled) return;
    fates_[rank].silence = std::move(reason);
    begin_grace();
    terminate_unless_a_rank_can_report();
}

void Shutdown::rank_lost(int rank, std::string reason) {
    if (!fates_[rank].silence) rank_fell_silent(rank, std::move(reason));
    rank_ended(rank, 0);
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
        means_.set_timer(std::max(grace_, term_to_kill));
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
    if (stage_ == Stage::grace) {
        terminate();
    } else {
        kill();
    }
}

void Shutdown::begin_grace() {
    if (stage_ != Stage::running) return;
    stage_ = Stage::grace;
    means_.set_timer(grace_);
}

void Shutdown::terminate() {
    if (stage_ >= Stage::terminating) return;
    stage_ = Stage::terminating;
    mark_running_ranks();
    means_.signal_job(SIGTERM, 0);
    means_.set_timer(term_to_kill);
}

void Shutdown::terminate_unless_a_rank_can_report() {
    if (std::ranges::all_of(fates_, [](const Fate& fate) { return fate.wait_status || fate.silence; })) terminate();
}

void Shutdown::mark_running_ranks() {
    for (Fate& fate : fates_) fate.signalled |= !fate.wait_status;
}

}  // namespace tutti::detail
