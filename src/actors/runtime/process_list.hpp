// The ranks that this process holds. Any thread may call these functions, even under an engine lock. A forked child
// holds none.
#pragma once

#include <memory>
#include <vector>

namespace tutti::detail {

class Process;
class Scheduler;

/// Shows that a `Runtime` is joining, in its job or leaving.
class ProcessListing {
public:
    /// Throws `Error` if this process may not have such a rank now. Only one at a time may be the launcher's.
    explicit ProcessListing(bool is_launchers_rank);
    ProcessListing(const ProcessListing&) = delete;
    ~ProcessListing();

    /// `process` has joined, on this thread. It outlives this object.
    void publish(Process& process);

private:
    bool is_launchers_rank_;
    Process* process_ = nullptr;
};

/// The rank that serves a call which names none, such as `offload`, or null. It is the one whose scheduler is
/// `preferred`; or else the one whose task or callback this thread is running; or else the oldest that this thread has
/// made; or else the oldest.
std::shared_ptr<Process> current_process(const Scheduler* preferred = nullptr);

/// The same among those that trace.
std::shared_ptr<Process> current_tracing_process();

/// The oldest comes first.
std::vector<std::shared_ptr<Process>> all_processes();

}  // namespace tutti::detail
