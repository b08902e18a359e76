// Finding and ending the processes below this one, whichever process group or session they have moved to.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

namespace tutti::detail {

/// From now on a descendant whose parent ends becomes a child of this process.
void adopt_orphans();

/// Counts those that have ended and are not reaped yet.
bool has_children() noexcept;

std::vector<pid_t> children();

/// Sends `signal` once to each descendant of `ancestor` that is not in `spared_group`, parents first. It leaves out
/// `spared_children` and theirs.
void signal_descendants(pid_t ancestor, int signal, pid_t spared_group = 0,
                        std::span<const pid_t> spared_children = {});

/// Kills and reaps every descendant, except for `spared_children` and theirs. Needs `adopt_orphans()`.
void kill_descendants(std::span<const pid_t> spared_children = {});

}  // namespace tutti::detail
