// Who drives the engine, and when.
//
// A thread that waits for an operation drives the engine itself while anything moves. When its back-off ends it sleeps
// on the transports, so that a peer wakes it directly. Only one waiter at a time does that; the others sleep until
// their operations have been finished for them. The progress thread takes over work that no waiter attends to.
#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/runtime/backoff.hpp"
#include "actors/runtime/engine_lock.hpp"
#include "actors/runtime/uv.hpp"
#include "actors/sets/rank_state.hpp"
#include "base/deadline.hpp"
#include "base/descriptor.hpp"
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

    /// The progress thread watches this timer, since libuv's count whole milliseconds and only their loop may set them.
    int thread_timer() const noexcept { return thread_timer_.get(); }

    /// Sets that timer.
    void wake_thread_after(std::chrono::nanoseconds delay) noexcept;

    /// Starts what was just submitted, and makes sure that it advances even if the caller does not wait.
    void launch(bool polls);

    RankState& rank_state() const noexcept { return rank_state_; }

    /// From now on no step touches the transports.
    void on_halted() noexcept;

    /// Does a bounded amount of work. Returns false if there was none.
    bool step(bool all_transports = false);

    /// A step for a thread that asks whether an operation has finished, so no work is put off any longer.
    void poll() {
        engine_.wake_deferred();
        step();
    }

    /// Drives the engine until `done()`. Returns false if the back-off, or the operations, ended first.
    template <class Done>
    bool spin(Done done) {
        return spin(done, backoff_);
    }

    /// Comes before a wait for `completion` alone, with no time limit of its own. If that waits for a kernel, this
    /// thread asks the device for a while, which spares it the way through another thread.
    void poll_kernel_of(Completion& completion) noexcept {
        if (engine_.has_deferred()) [[unlikely]]
            poll_outside_wait(completion);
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
        if (spin(done) || attend(done, [] { return std::nullopt; })) return;
        begin_sleep();
        changed_.wait(hold, done);
        end_sleep();
    }

    /// The same, but it gives up at `deadline`.
    template <class Done>
    void wait_until(std::unique_lock<EngineLock>& hold, RunClock::time_point deadline, Done done) {
        step();
        const auto is_over = [&] { return done() || RunClock::now() >= deadline; };
        if (spin(is_over) || attend(is_over, [&] { return deadline - RunClock::now(); })) return;
        begin_sleep();
        changed_.wait_until(hold, deadline, done);
        end_sleep();
    }

    /// For a thread whose `spin` has given up. Sleeps on the transports and spins in turn, until `done()`. Each sleep
    /// lasts `time_left()` at most, or until `notify`. Returns false if the thread must leave the
    /// engine to others, and sleep between `begin_sleep` and `end_sleep`.
    template <class Done, class TimeLeft>
    [[gnu::noinline]] bool attend(Done done, TimeLeft time_left) {
        while (std::optional<Backoff> backoff = sleep_on_transports(time_left())) {
            if (!done() && !spin(done, *backoff)) continue;
            wake_thread_if_urgent();
            return true;
        }
        return false;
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
        if (sleepers_ > 0) wake_sleepers();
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

    std::chrono::nanoseconds poll_interval() const noexcept;

private:
    static constexpr std::chrono::microseconds brief_backoff{20};

    template <class Done>
    bool spin(Done done, Backoff& backoff) {
        if (done()) return true;
        if (std::exchange(armed_, false)) engine_.rails().disarm();
        ++spinners_;
        for (backoff.begin(); !done() && engine_.has_operations();) {
            if (step() || engine_.wake_deferred()) {
                backoff.on_progress();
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

    Backoff backoff_up_to(std::chrono::microseconds limit) const noexcept {
        return {oversubscribed_ ? Backoff::Core::shared : Backoff::Core::borrowed, std::min(limit, spin_limit_)};
    }

    bool has_sleepers() const noexcept { return sleepers_ > 0 || added_sleepers_.use_count() > 1; }
    std::optional<Backoff> sleep_on_transports(std::optional<std::chrono::nanoseconds> limit);
    void poll_outside_wait(Completion& completion) noexcept;
    void wake_sleepers() noexcept;
    void wake_thread_if_urgent() noexcept;
    void wake_thread_soon() noexcept;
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
    std::chrono::microseconds spin_limit_;
    Backoff backoff_;  // of the waiters

    Descriptor thread_timer_;
    Backoff::Clock::time_point thread_timer_set_;
    Descriptor notification_;      // an eventfd, for the waiter that sleeps on the transports
    std::vector<pollfd> watched_;  // that, and the transports'
    bool has_watching_waiter_ = false;
    bool is_notified_ = false;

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
