#pragma once

#include <tutti/detail/work.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <memory>
#include <mutex>

#include "actors/runtime/scheduler.hpp"
#include "base/deadline.hpp"
#include "base/list.hpp"

namespace tutti::detail {

/// Runs the functions that the program passes to `offload` on the thread pool. The first few dozen start at once.
/// Further ones wait in a queue, so that a burst does not cost a thread each. A running function may be waiting for a
/// queued one, so another thread is added whenever the queue stands still. The caller holds the engine lock.
class Workers {
public:
    /// A queued function fails if the queue stands still for `timeout`, and no thread can be added.
    Workers(Scheduler& scheduler, std::chrono::milliseconds timeout) noexcept
        : scheduler_(scheduler), timeout_(std::min(timeout, longest_timeout)) {}

    /// If no thread runs or can be started, the result fails. It leaves `work` to the caller then, since destroying
    /// that runs the program's code.
    Completion* submit(std::unique_ptr<Work>& work);

    bool is_idle() const noexcept { return threads_ == 0 && queued_.empty(); }

private:
    struct Job final : Completion {
        std::shared_ptr<Scheduler> kept;  // the program names no rank, so another thread may destroy it at any time
        std::unique_ptr<Work> work;
        Job* next = nullptr;
    };

    struct Thread {
        clockid_t clock{};
        ListHook hook;
    };

    void start_thread(Job* first);
    void serve(Job* job) noexcept;
    Job* take_queued() noexcept;
    std::chrono::nanoseconds processor_time() const noexcept;
    void watch_queue() noexcept;
    void fail_first_queued(std::unique_lock<EngineLock>& hold) noexcept;

    Scheduler& scheduler_;
    std::chrono::milliseconds timeout_;
    Queue<Job> queued_;
    List<Thread> running_;
    std::size_t threads_ = 0;
    std::uint64_t taken_ = 0;  // from the queue, so far
    bool is_watched_ = false;
};

}  // namespace tutti::detail
