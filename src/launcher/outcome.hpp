// Which rank caused a job's end, and what the launcher exits with.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "control/coordinator/root_cause_tracker.hpp"

namespace tutti::detail {

/// What has become of a rank.
struct RankStatus {
    std::optional<int> wait_status{};          ///< Empty while it runs.
    std::optional<std::string> loss_reason{};  ///< Why it was given up for lost.
    bool signalled = false;                    ///< The launcher asked or forced it to end.
    std::string host{};                        ///< Empty in a job on one host.
    bool is_member = true;                     ///< It is not a replacement that has yet to be admitted.
    bool was_tolerated = false;                ///< The job went on after its end.

    /// Whether it went wrong by itself.
    bool failed() const noexcept { return loss_reason || (!signalled && wait_status.value_or(0) != 0); }

    bool is_running() const noexcept { return !wait_status && !loss_reason; }
    bool finished_well() const noexcept { return is_member && wait_status == 0 && !loss_reason && !signalled; }

    /// Whether the failure is the program's own: an exit status or a crash, and not a kill or a loss.
    bool has_own_error() const noexcept;

    /// "rank 3 exited with status 1 (host a)"
    std::string text(int rank) const;
};

struct JobOutcome {
    int status = 0;
    std::string summary{};  ///< Empty if there is nothing to say.
};

/// As a shell gives it: 128 plus the signal for a process that was killed.
int exit_status(int wait_status) noexcept;

/// "signal 9 (Killed)"
std::string signal_text(int signal);

/// "exited with status 3", or "was killed by signal 9 (Killed)".
std::string ending_text(int wait_status);

/// " (host a)", or nothing for an empty `host`.
std::string host_suffix(const std::string& host);

JobOutcome ended_by(int signal);

/// The member whose failure led to the end of `fatal_rank`, which may be that rank. `statuses` are by rank.
int first_cause(std::span<const RankStatus> statuses, const RootCauseTracker& root_causes, int fatal_rank);

/// The summary names `cause`, with the error that made it fail if there is one. `remark` may be empty.
JobOutcome outcome_caused_by(int cause, std::span<const RankStatus> statuses, const RootCauseTracker& root_causes,
                             const std::string& remark);

}  // namespace tutti::detail
