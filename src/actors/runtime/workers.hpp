#pragma once

#include <tutti/detail/work.hpp>

#include <cstdint>
#include <memory>

#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// Runs the functions that the program passes to `offload` on the thread pool. The first few dozen start at once.
/// Further ones wait in a queue, so that a burst does not cost a thread each. A running function may be waiting for a
/// queued one, so another thread is added whenever the queue stands still. The caller holds the engine lock.
class Workers {
public:
    explicit Workers(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

    /// If no thread can be started, the result fails. It leaves `work` to the caller then, since destroying that runs
    /// the program's code.
    Completion* submit(std::unique_ptr<Work>& work);

    bool is_idle() const noexcept { return threads_ == 0 && queued_.empty(); }

private:
    struct Job final : Completion {
        std::shared_ptr<Scheduler> kept;  // the program names no rank, so another thread may destroy it at any time
        std::unique_ptr<Work> work;
        Job* next = nullptr;
    };

    void start_thread(Job& first);
    void serve(Job* job) noexcept;
    Job* take_queued() noexcept;
    void watch_queue() noexcept;

    Scheduler& scheduler_;
    Queue<Job> queued_;
    std::size_t threads_ = 0;
    std::uint64_t taken_ = 0;  // from the queue, so far
    bool is_watched_ = false;
};

}  // namespace tutti::detail
