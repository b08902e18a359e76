#include "launcher/outcome.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// An error ends a program through its exit status, or through `abort` if nothing catches it.
bool may_have_ended(const Fault& fault, int rank, const RankStatus& status) {
    if (!status.has_own_error() || (WIFSIGNALED(*status.wait_status) && WTERMSIG(*status.wait_status) != SIGABRT))
        return false;
    return fault.code != Errc::peer_lost || std::ranges::count(fault.ranks, rank) == 0;
}

}  // namespace

bool RankStatus::has_own_error() const noexcept {
    if (loss_reason || !failed()) return false;
    constexpr std::array crashes{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    return WIFEXITED(*wait_status) || std::ranges::count(crashes, WTERMSIG(*wait_status)) > 0;
}

std::string RankStatus::text(int rank) const {
    return fmt::format("rank {} {}{}", rank, loss_reason.value_or(ending_text(wait_status.value_or(0))),
                       host_suffix(host));
}

int exit_status(int wait_status) noexcept {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string signal_text(int signal) { return fmt::format("signal {} ({})", signal, ::strsignal(signal)); }

std::string ending_text(int wait_status) {
    if (WIFSIGNALED(wait_status)) return "was killed by " + signal_text(WTERMSIG(wait_status));
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

std::string host_suffix(const std::string& host) { return host.empty() ? "" : fmt::format(" (host {})", host); }

JobOutcome ended_by(int signal) { return {128 + signal, "the job was ended by " + signal_text(signal)}; }

int first_cause(std::span<const RankStatus> statuses, const RootCauseTracker& root_causes, int fatal_rank) {
    if (const RankStatus& status = statuses[fatal_rank]; status.is_member && status.failed() && !status.has_own_error())
        return fatal_rank;
    std::optional<int> old_loss;
    for (const int rank : root_causes.suspects()) {
        const RankStatus& status = statuses[rank];
        if (!status.is_member || !status.failed()) continue;
        if (rank == fatal_rank || !status.was_tolerated || !root_causes.history(rank).was_left_out) return rank;
        old_loss = rank;
    }
    return old_loss.value_or(fatal_rank);
}

JobOutcome outcome_caused_by(int cause, std::span<const RankStatus> statuses, const RootCauseTracker& root_causes,
                             const std::string& remark) {
    const RankStatus& status = statuses[cause];
    std::string summary = status.text(cause);
    if (const auto& fault = root_causes.history(cause).fault; fault && may_have_ended(*fault, cause, status))
        summary += ", after this error: " + fault->message;
    if (!remark.empty()) summary += "; " + remark;
    const auto ended = std::ranges::count_if(
        statuses, [](const RankStatus& other) { return other.is_member && other.signalled && !other.loss_reason; });
    if (ended > 0) summary += fmt::format("; the launcher ended {} other rank{}", ended, ended == 1 ? "" : "s");
    return {std::max(exit_status(status.wait_status.value_or(0)), 1), summary};
}

}  // namespace tutti::detail
