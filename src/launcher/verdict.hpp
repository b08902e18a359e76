// Who is to blame for a job's end, and what the launcher exits with.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "control/coordinator/root_cause_tracker.hpp"

namespace tutti::detail {

/// What has become of a rank.
struct Fate {
    std::optional<int> wait_status{};      ///< Empty while it runs.
    std::optional<std::string> silence{};  ///< Why it was given up for lost.
    bool signalled = false;                ///< The launcher asked or forced it to end.
    std::string host{};                    ///< Empty in a job on one host.
    bool is_member = true;                 ///< It is not a replacement that has yet to be admitted.
    bool was_borne = false;                ///< The job went on after its end.

    /// Whether it went wrong by itself.
    bool failed() const noexcept { return silence || (!signalled && wait_status.value_or(0) != 0); }

    bool is_running() const noexcept { return !wait_status && !silence; }
    bool finished_well() const noexcept { return is_member && wait_status == 0 && !silence && !signalled; }

    /// Whether the failure is the program's own: an exit status or a crash, and not a kill or a loss.
    bool erred() const noexcept;

    /// "rank 3 exited with status 1 (host a)"
    std::string text(int rank) const;
};

struct JobOutcome {
    int status = 0;
    std::string summary{};  ///< Empty if there is nothing to say.
};

/// As a shell gives it: 128 plus the signal for a process that was killed.
int exit_status(int wait_status) noexcept;

/// "exited with status 3", or "was killed by signal 9 (Killed)".
std::string ending_text(int wait_status);

/// " (host a)", or nothing for an empty `host`.
std::string host_suffix(const std::string& host);

JobOutcome ended_by(int signal);

/// The member whose failure led to the end of `last_straw`, which may be that rank. `fates` are by rank.
int first_cause(std::span<const Fate> fates, const RootCauseTracker& root_causes, int last_straw);

/// Blames `cause`, with the error that made it fail if there is one. `remark` may be empty.
JobOutcome verdict_on(int cause, std::span<const Fate> fates, const RootCauseTracker& root_causes,
                      const std::string& remark);

}  // namespace tutti::detail
