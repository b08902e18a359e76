// Finding and ending the processes below this one, whichever process group or session they have moved to.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

namespace tutti::detail {

/// From now on a descendant whose parent ends becomes a child of this process. Where the system refuses that, as some
/// sandboxes do, the functions below know such an orphan by a variable that this puts into the environment.
void adopt_orphans();

/// If not, no SIGCHLD tells of an orphan's end.
bool adopts_orphans() noexcept;

/// If not, because /proc is hidden, the functions below find no descendants.
bool sees_processes();

std::vector<pid_t> children();

/// Whether there is any but for `spared_children` and theirs. A child counts until it is reaped.
bool has_descendants(std::span<const pid_t> spared_children);

/// Sends `signal` once to each descendant of `ancestor` that is not in `spared_group`, parents first. It leaves out
/// `spared_children` and theirs.
void signal_descendants(pid_t ancestor, int signal, pid_t spared_group = 0,
                        std::span<const pid_t> spared_children = {});

/// Sends `signal` to each of `roots`. In place of a root without a handler for it, such as a script around a program,
/// its nearest descendants with one get it, if there are any.
void signal_handlers(std::span<const pid_t> roots, int signal);

/// Kills and reaps every descendant, except for `spared_children` and theirs. Needs `adopt_orphans()`.
void kill_descendants(std::span<const pid_t> spared_children = {});

}  // namespace tutti::detail
