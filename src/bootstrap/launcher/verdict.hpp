// Who is to blame for a job's end, and what the launcher exits with.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "bootstrap/messages.hpp"

namespace tutti::detail {

/// What has become of a rank.
struct Fate {
    std::optional<int> wait_status{};      ///< Empty while it runs.
    std::optional<std::string> silence{};  ///< Why it was given up for lost.
    bool signalled = false;                ///< The launcher asked or forced it to end.
    std::string host{};                    ///< Empty in a job on one host.

    /// Whether it went wrong by itself.
    bool failed() const noexcept { return silence || (!signalled && wait_status.value_or(0) != 0); }
};

struct Verdict {
    int status = 0;
    std::string summary{};  ///< Empty if there is nothing to say.
};

/// As a shell gives it: 128 plus the signal for a process that was killed.
int exit_status(int wait_status) noexcept;

/// "exited with status 3", or "was killed by signal 9 (Killed)".
std::string ending_text(int wait_status);

/// " (host a)", or nothing for an empty `host`.
std::string host_suffix(const std::string& host);

/// Blames the first of `suspects` that failed, or else the `interruption`, a signal or 0. `fates` are by rank.
Verdict judge(std::span<const Fate> fates, std::span<const int> suspects, const std::optional<Fault>& first_fault,
              int interruption);

}  // namespace tutti::detail
