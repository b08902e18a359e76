// Calls that block, each on a thread of the pool.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "base/deadline.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail::gpu {

/// Knows whether a rank's background tasks have ended.
class BackgroundTasks {
public:
    /// Returns false if some are still running after `limit`.
    bool await_all(std::chrono::milliseconds limit) const noexcept {
        for (const Deadline deadline(limit); *running_ > 0 && !deadline.has_passed();)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        return *running_ == 0;
    }

private:
    template <class>
    friend class BackgroundTask;

    std::shared_ptr<std::atomic<int>> running_ = std::make_shared<std::atomic<int>>(0);
};

/// A running call that returns a `T`. Dropping it never waits: a result that nobody took is destroyed on its thread.
template <class T>
class BackgroundTask {
public:
    /// `work` is given a flag that says whether the task has been dropped. It must own what it uses.
    template <class Work>
    BackgroundTask(BackgroundTasks& tasks, Work work) {
        call_in_pool("tutti-gpu-task", [state = state_, running = tasks.running_, work = std::move(work)]() mutable {
            state->run(std::move(work));
            --*running;
        });
        ++*tasks.running_;
    }
    BackgroundTask(const BackgroundTask&) = delete;

    ~BackgroundTask() {
        state_->is_dropped = true;
        state_->is_dropped.notify_one();
    }

    bool is_done() const noexcept { return state_->is_done; }

    /// Once it is done: its result, or its exception.
    T take() {
        if (state_->error) std::rethrow_exception(std::exchange(state_->error, nullptr));
        return std::move(*state_->result);
    }

private:
    struct State {
        template <class Work>
        void run(Work work) noexcept {
            try {
                result.emplace(work(std::as_const(is_dropped)));
            } catch (...) {
                error = std::current_exception();
            }
            is_done = true;
            is_dropped.wait(false);
            result.reset();
        }

        std::optional<T> result;
        std::exception_ptr error;
        std::atomic<bool> is_done = false;
        std::atomic<bool> is_dropped = false;
    };

    std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tutti::detail::gpu
