// The threads that run callbacks, for all ranks of the process.
//
// One thread runs the jobs in order. If a job takes longer than a few milliseconds, it may be waiting for a later one,
// so another thread goes on with the queue. Threads are taken from the pool as they are needed, and go back when no job
// is expected.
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

    CallbackJob* next = nullptr;

private:
    friend CallbackThreads;

    CallbackThreads& threads_;
    std::shared_ptr<CallbackJob> queued_;  // the queue's reference
};

}  // namespace tutti::detail
