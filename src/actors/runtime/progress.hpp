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
#include <memory>
#include <mutex>

#include "actors/runtime/backoff.hpp"
#include "actors/runtime/engine_lock.hpp"
#include "actors/runtime/uv.hpp"
#include "actors/sets/rank_state.hpp"
#include "base/deadline.hpp"
#include "base/log.hpp"
#include "bootstrap/joining/join.hpp"
#include "trace/wait_trace.hpp"

namespace tutti::detail {

/// Unless a function says otherwise, its caller holds the engine lock.
class Progress {
public:
    /// What the progress thread does next.
    enum class Next : std::uint8_t {
        continue_now,  ///< There is more to do.
        sleep,         ///< Sleep on the transports, which are armed.
        poll,          ///< The same, but a `Poller` must be asked again after `poll_interval`.
        park,          ///< The same, with a slow tick: the rank is idle, and its next operation will wake the thread.
        stand_by,      ///< Another thread is driving the engine, or the rank has halted.
    };

    /// Counts as a thread that sleeps in a wait, for as long as it is held. Any thread may drop it, without the lock.
    using Sleeper = std::shared_ptr<const void>;

    Progress(EngineLock& engine_lock, RankState& rank_state, const Joined& joined);

    /// The progress thread gives its handle before any call needs `wake_thread`.
    void set_thread_wakeup(uv_async_t* wakeup) noexcept { thread_wakeup_ = wakeup; }
    void wake_thread() noexcept { uv_async_send(thread_wakeup_); }

    /// Starts what was just submitted, and makes sure that it advances even if the caller does not wait.
    void launch();

    RankState& rank_state() const noexcept { return rank_state_; }

    /// From now on no step touches the transports.
    void on_halted() noexcept;

    /// Does a bounded amount of work. Returns false if there was none.
    bool step(bool all_transports = false);

    /// Drives the engine until `done()`. Returns false if the back-off, or the operations, ended first.
    template <class Done>
    bool spin(Done done) {
        if (done()) return true;
        if (std::exchange(armed_, false)) engine_.rails().disarm();
        ++spinners_;
        for (Backoff backoff(oversubscribed_, backoff_); !done() && engine_.has_operations();) {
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

    /// Spins for a few microseconds at most, for a thread that has other handles to serve.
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

    /// The same, but it gives up at `deadline`.
    template <class Done>
    void wait_until(std::unique_lock<EngineLock>& hold, RunClock::time_point deadline, Done done) {
        step();
        if (spin([&] { return done() || RunClock::now() >= deadline; })) return;
        begin_sleep();
        changed_.wait_until(hold, deadline, done);
        end_sleep();
    }

    /// Steps the engine until `done()`, for at most `limit`. Nothing need call `notify`.
    template <class Done>
    void poll_until(std::unique_lock<EngineLock>& hold, std::chrono::milliseconds limit, Done done) {
        for (const Deadline deadline(limit); !done() && !deadline.has_passed();) {
            if (!step(true)) {
                ++sleepers_;
                changed_.wait_for(hold, std::chrono::milliseconds(1));
                --sleepers_;
            }
            if (engine_lock_.is_wanted()) engine_lock_.yield();
        }
    }

    void notify() noexcept {
        if (sleepers_ > 0) changed_.notify_all();
    }

    /// Whether there are operations that no thread drives, and for which the transports are not armed yet.
    bool has_unattended_work() const noexcept { return engine_.has_operations() && spinners_ == 0 && !armed_; }

    /// Makes the progress thread take over the engine's work, if there is any.
    void hand_to_thread() noexcept;

    /// Brackets the sleep of a thread that waits for an operation.
    void begin_sleep() noexcept;
    void end_sleep() noexcept { --sleepers_; }

    /// For a wait that no thread of this rank is in, such as a callback's.
    Sleeper add_sleeper() const noexcept { return added_sleepers_; }

    /// Makes the next `step` read the clock and check the deadlines. It needs no engine lock. Returns true if
    /// no thread has stepped since the last request.
    bool ask_for_tick() noexcept { return tick_due_.exchange(true, std::memory_order_relaxed); }

    /// The progress thread's turn at the engine, bounded in time.
    Next background_turn(bool may_park) noexcept;

    /// A small fraction of the time since the last progress, so that polling neither delays a result nor fills a core.
    std::chrono::nanoseconds poll_interval() const noexcept;

private:
    // Waking costs a thread some tens of microseconds, so a wait that ends in sleep is at most a few percent longer.
    static constexpr std::chrono::microseconds waiter_backoff{2000};
    static constexpr std::chrono::microseconds throttled_backoff{30};  // about the CPU time that a sleep costs
    static constexpr std::chrono::microseconds brief_backoff{20};

    bool has_sleepers() const noexcept { return sleepers_ > 0 || added_sleepers_.use_count() > 1; }
    void wake_thread_if_urgent() noexcept;
    bool step_traced(bool all_transports);
    bool step_halted() noexcept;
    void tick();

    EngineLock& engine_lock_;
    RankState& rank_state_;
    Engine& engine_;
    std::size_t connection_descriptors_;
    unsigned descriptor_shortages_ = ucx_descriptor_shortages();
    LogIdentity log_identity_ = LogScope::current();
    bool oversubscribed_;
    std::chrono::microseconds backoff_;

    uv_async_t* thread_wakeup_ = nullptr;
    int spinners_ = 0;
    int sleepers_ = 0;
    Sleeper added_sleepers_ = std::make_shared<char>();
    bool armed_ = false;
    bool parked_ = false;
    bool launched_lately_ = false;
    Backoff::Clock::time_point quiet_since_;
    RunClock::time_point start_ = RunClock::now();
    std::atomic<bool> tick_due_ = false;
    std::condition_variable_any changed_;
    WaitTrace waits_;
};

}  // namespace tutti::detail
