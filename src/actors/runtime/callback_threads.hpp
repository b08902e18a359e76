// The threads that run callbacks, for all ranks of the process.
//
// One thread runs the jobs in order. If a job takes longer than a few milliseconds, it may be waiting for a later one,
// so another thread goes on with the queue. Threads start as they are needed, block all signals, and end when no job is
// expected.
#pragma once

#include <memory>

namespace tutti::detail {

class CallbackThreads;

class CallbackJob : public std::enable_shared_from_this<CallbackJob> {
public:
    /// Makes sure that a thread will be there to run it. Throws `Error` if none can be started.
    CallbackJob();
    CallbackJob(const CallbackJob&) = delete;
    virtual ~CallbackJob();

    /// Queues it. Call it at most once, with any locks held.
    void post() noexcept;

    /// No lock is held.
    virtual void run() noexcept = 0;

private:
    CallbackThreads& threads_;
};

}  // namespace tutti::detail
