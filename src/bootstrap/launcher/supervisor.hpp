// The launcher's second process: the parent of the ranks and the home of the coordinator.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "bootstrap/launcher/launch.hpp"
#include "bootstrap/launcher/placement.hpp"

namespace tutti::detail {

/// The front tells the supervisor of a signal.
struct Notice {
    int signal = 0;
    pid_t reached_group = 0;  ///< A process group that got the signal too, or 0.
    bool urgent = false;      ///< The user will not wait: a second Ctrl-C.
};

/// The signals that are passed on and end the job. Under `nohup`, HUP is not one.
std::vector<int> ending_signals();

/// Runs the job in this process, a fresh child of the front, and exits with the job's status. `front` brings one
/// `Notice` a packet; if it closes, the job is killed.
[[noreturn]] void supervise(const Job& job, std::span<const Seat> seats, Descriptor front) noexcept;

}  // namespace tutti::detail
