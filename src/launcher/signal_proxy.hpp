// The launcher's first process, which the shell knows.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// The signal proxy tells the supervisor of a signal. STOP, which the supervisor answers with any packet, comes before
/// the proxy suspends this host's part of the job, and CONT after it has resumed it.
struct SignalNotice {
    int signal = 0;
    pid_t reached_group = 0;  ///< A process group that got the signal too, or 0.
    bool urgent = false;      ///< The user will not wait: a second Ctrl-C.
};

/// What the supervisor knows of the signal proxy.
struct SignalProxy {
    Descriptor connection;  ///< Brings one `SignalNotice` a packet, and closes when the signal proxy dies.
    pid_t group = 0;
};

/// Runs in a fresh child of the signal proxy, and exits with the job's status.
using Supervision = std::function<void(SignalProxy)>;

/// The signals that are passed on. All but the `user_signals` end the job. Under `nohup`, HUP is not one.
std::vector<int> relayed_signals();

/// Starts the supervisor, and returns its exit status once no process of the job is left.
int be_signal_proxy(const Supervision& supervise);

}  // namespace tutti::detail
