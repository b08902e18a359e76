// Who drives the engine, and when.
//
// A thread that waits for an operation drives the engine itself while anything moves. When its back-off ends it goes to
// sleep, and the progress thread takes over. The progress thread also takes over work whose caller has gone to compute.
// It alone sleeps on the transports, so no wake-up can go to the wrong thread.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>

#include "actors/runtime/backoff.hpp"
#include "actors/runtime/engine_lock.hpp"
#include "collectives/engine/engine.hpp"
#include "trace/wait_trace.hpp"

namespace tutti::detail {

/// Unless a function says otherwise, its caller holds the engine lock.
class Progress {
public:
    class Owner {
    public:
        /// Looks at the clock and the deadlines.
        virtual void on_tick() = 0;

        /// The engine has thrown, so nothing that it was doing can be trusted.
        virtual void on_engine_error(const std::exception& error) = 0;

        virtual void wake_progress_thread() noexcept = 0;

    protected:
        ~Owner() = default;
    };

    /// What the progress thread does next.
    enum class Next : std::uint8_t {
        continue_now,  ///< There is more to do.
        watch,         ///< The transports are armed.
        poll,          ///< They are armed, and something must be asked again after `poll_interval`.
        park,          ///< They are armed, nothing has gone on lately, and the next operation will wake the thread.
        stand_by,      ///< Another thread is driving.
    };

    /// A rank is `throttled` if the time that it spins away comes out of a quota that the awaited rank needs.
    Progress(EngineLock& engine_lock, Engine& engine, Owner& owner, bool crowded, bool throttled = false) noexcept
        : engine_lock_(engine_lock),
          engine_(engine),
          owner_(owner),
          oversubscribed_(crowded),
          backoff_(throttled ? throttled_backoff : waiter_backoff) {}

    /// An operation of `bytes` has been given to the engine, or has ended.
    void on_begun(std::size_t bytes) noexcept;
    void on_ended(std::size_t bytes) noexcept;

    bool has_operations() const noexcept { return operations_ > 0; }

    /// Starts what was just submitted, and sees to it that it goes on if the caller does not wait.
    void launch();

    /// Does a bounded amount of work. Returns false if there was none.
    bool step(bool all_transports = false);

    /// Drives the engine until `done()`. Returns false if that stopped being worth a core.
    template <class Done>
    bool spin(Done done) {
        if (done()) return true;
        if (std::exchange(armed_, false)) engine_.rails().disarm();
        ++spinners_;
        for (Backoff backoff(oversubscribed_, backoff_); !done() && has_operations();) {
            if (step()) {
                backoff.reset();
            } else if (!backoff.pause()) {
                break;
            }
            if (engine_lock_.is_wanted()) engine_lock_.yield();
        }
        --spinners_;
        const bool reached = done();
        if (reached) wake_thread_if_urgent();
        return reached;
    }

    /// The same for a thread that has other duties, and leaves the rest to the progress thread.
    template <class Done>
    void spin_briefly(Done done) {
        const auto end = Backoff::Clock::now() + brief_backoff;
        spin([&] { return done() || Backoff::Clock::now() > end; });
    }

    /// Spins, then sleeps, until `done()`. Whatever makes that true calls `notify`.
    template <class Done>
    void wait(std::unique_lock<EngineLock>& hold, Done done) {
        if (spin(done)) return;
        begin_sleep();
        changed_.wait(hold, done);
        end_sleep();
    }

    /// Waits until `done()`, for at most `limit`, where nothing need call `notify`. Returns `done()`.
    template <class Done>
    bool poll_until(std::unique_lock<EngineLock>& hold, Backoff::Clock::duration limit, Done done) {
        for (const auto end = Backoff::Clock::now() + limit; !done();) {
            if (Backoff::Clock::now() > end) return false;
            if (!step(true)) {
                ++sleepers_;
                changed_.wait_for(hold, std::chrono::milliseconds(1));
                --sleepers_;
            }
            if (engine_lock_.is_wanted()) engine_lock_.yield();
        }
        return true;
    }

    void notify() noexcept {
        if (sleepers_ > 0) changed_.notify_all();
    }

    /// Whether a caller has gone away from operations of which the progress thread knows nothing yet.
    bool is_left_with_work() const noexcept { return has_operations() && spinners_ == 0 && !armed_; }

    /// Brackets the sleep of a thread that waits for an operation.
    void begin_sleep() noexcept;
    void end_sleep() noexcept { --sleepers_; }

    /// Makes the next `step` call `Owner::on_tick`. Needs no engine lock.
    void ask_for_tick() noexcept { tick_due_.store(true, std::memory_order_relaxed); }

    /// The progress thread's turn at the engine, bounded in time.
    Next background_turn(bool may_park);

    /// A small part of the time for which nothing has moved, so that polling neither delays a result nor fills a core.
    std::chrono::nanoseconds poll_interval() const noexcept;

private:
    // Waking costs a thread some tens of microseconds, so a wait that ends in sleep is at most a few percent longer.
    static constexpr std::chrono::microseconds waiter_backoff{2000};
    static constexpr std::chrono::microseconds throttled_backoff{30};  // about what sleeping takes of the quota
    static constexpr std::chrono::microseconds brief_backoff{20};

    void wake_thread_if_urgent() noexcept;
    bool step_traced(bool all_transports);

    EngineLock& engine_lock_;
    Engine& engine_;
    Owner& owner_;
    bool oversubscribed_;
    std::chrono::microseconds backoff_;

    std::size_t operations_ = 0;
    std::size_t large_operations_ = 0;
    int spinners_ = 0;
    int sleepers_ = 0;
    bool armed_ = false;
    bool parked_ = false;
    bool begun_lately_ = false;
    Backoff::Clock::time_point quiet_since_;
    std::atomic<bool> tick_due_ = false;
    std::condition_variable_any changed_;
    WaitTrace waits_;
};

}  // namespace tutti::detail
