#pragma once

#include <tutti/offload.hpp>

#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// Runs the functions that the program passes to `offload` on libuv's thread pool. Only the thread of `loop` may queue
/// work there, so a job first waits in a list for that thread. The caller holds the engine lock.
class Workers {
public:
    Workers(Scheduler& scheduler, uv_loop_t* loop)
        : scheduler_(scheduler),
          wakeup_(open_handle(uv_async_init, loop, this, calls<Workers, &Workers::queue_jobs>)) {}

    Completion* submit(std::unique_ptr<Work> work) {
        submitted_.push(*new Job(*this, std::move(work)));
        ++unfinished_;
        uv_async_send(wakeup_.get());
        return submitted_.back();
    }

    bool is_idle() const noexcept { return unfinished_ == 0; }

private:
    struct Job final : Completion {
        Job(Workers& workers, std::unique_ptr<Work> function) noexcept : owner(workers), work(std::move(function)) {
            scheduler = &workers.scheduler_;
            request.data = this;
        }

        void run() noexcept {
            try {
                work->run();
            } catch (...) {
                failure = std::make_shared<Failure>(std::current_exception());
            }
            work.reset();
        }

        void end() noexcept {
            const std::scoped_lock hold(scheduler->engine_lock());
            --owner.unfinished_;
            scheduler->finish(*this);
        }

        Workers& owner;
        // The program does not name the rank that runs its job, so another thread may destroy that rank at any time.
        std::shared_ptr<Scheduler> kept = owner.scheduler_.self().lock();
        std::unique_ptr<Work> work;
        uv_work_t request{};
        Job* next = nullptr;
    };

    void queue_jobs() noexcept {
        std::unique_lock hold(scheduler_.engine_lock());
        Queue<Job> jobs(std::move(submitted_));
        hold.unlock();  // the first job starts the pool's threads
        while (!jobs.empty())
            uv_queue_work(wakeup_->loop, &jobs.pop().request, calls<Job, &Job::run>, calls<Job, &Job::end>);
    }

    Scheduler& scheduler_;
    UvHandle<uv_async_t> wakeup_;
    Queue<Job> submitted_;
    std::size_t unfinished_ = 0;
};

}  // namespace tutti::detail
