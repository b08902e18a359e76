// Work that calls a device, and so runs on a thread of the pool, outside the engine lock.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "base/deadline.hpp"
#include "base/poll_interval.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail::gpu {

/// Starts jobs, and knows whether they have ended. Its copies share the count.
class Jobs {
public:
    /// `job` must not throw. It has been destroyed by the time that it counts as ended.
    void start(std::function<void()> job) const {
        ++*running_;
        try {
            call_in_pool("tutti-device", [running = running_, job = std::move(job)]() mutable {
                std::exchange(job, nullptr)();
                --*running;
            });
        } catch (...) {
            --*running_;
            throw;
        }
    }

    /// The result's last owner may hold the engine lock. Where no thread can be had, `owned` is kept for good.
    template <class T, class Deleter>
    std::shared_ptr<T> destroying_in_pool(std::unique_ptr<T, Deleter> owned) const {
        const Deleter destroy = owned.get_deleter();
        return {owned.release(), [jobs = *this, destroy](T* object) noexcept {
                    try {
                        jobs.start([destroy, object] { destroy(object); });
                    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
                    }
                }};
    }

    bool have_ended() const noexcept { return *running_ == 0; }

    /// Returns false if some are still running after `limit`.
    bool await_all(std::chrono::milliseconds limit) const noexcept {
        for (const Deadline deadline(limit); !have_ended() && !deadline.has_passed();)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        return have_ended();
    }

private:
    std::shared_ptr<std::atomic<int>> running_ = std::make_shared<std::atomic<int>>(0);
};

/// A job whose end somebody polls for. Dropping it never waits.
class BackgroundTask {
public:
    BackgroundTask(const Jobs& jobs, std::function<void()> work) {
        jobs.start([state = state_, work = std::move(work)] {
            try {
                work();
            } catch (...) {
                state->error = std::current_exception();
            }
            state->is_done = true;
        });
    }

    /// Throws what the work has thrown.
    bool is_done() const {
        if (!state_->is_done) return false;
        if (state_->error) std::rethrow_exception(state_->error);
        return true;
    }

private:
    struct State {
        std::exception_ptr error;
        std::atomic<bool> is_done = false;
    };

    std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Blocks a job until `condition()`. A device's own waits would spin for as long as a peer is late.
template <class Condition>
void poll_until(Condition condition) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds longest_spin{100};
    for (const Clock::time_point start = Clock::now(); !condition();) {
        const Clock::duration waited = Clock::now() - start;
        if (waited < longest_spin) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(poll_interval_after(waited));
        }
    }
}

}  // namespace tutti::detail::gpu
