#pragma once

#include <sched.h>

#include <chrono>
#include <cstdint>

#include "base/relax.hpp"

namespace tutti::detail {

/// Tells a thread whose polls find nothing when to spin, when to yield its core, and when to sleep.
///
/// A *wait* lasts from the first such poll to the next progress, through any sleep.
class Backoff {
public:
    using Clock = std::chrono::steady_clock;

    enum class Core : std::uint8_t {
        shared,    ///< The awaited rank may need it, so the thread yields after every poll.
        borrowed,  ///< Its rank's own threads may need it, so the thread yields now and then.
        owned,     ///< The same, and the limit grows to cover the recent waits, unless another thread is busy on it.
    };

    /// A wait sleeps after `limit`.
    Backoff(Core core, Clock::duration limit) noexcept : core_(core), limit_(limit) {}

    /// The thread begins to poll, or has slept. Its wait goes on, if there is one.
    void begin() noexcept { polls_ = 0; }

    void on_progress() noexcept {
        polls_ = 0;
        if (since_ != Clock::time_point()) [[unlikely]]
            end_wait();
    }

    /// What comes now has nothing to do with the wait that may be under way.
    void forget_wait() noexcept { since_ = {}; }

    /// Call it after each poll that found nothing. Returns false when it is time to sleep.
    bool pause() noexcept {
        if (++polls_ > untimed_polls()) return timed_pause();
        core_ == Core::shared ? yield() : relax();
        return true;
    }

private:
    /// A healthy small operation ends before the clock is read.
    std::uint64_t untimed_polls() const noexcept { return core_ == Core::shared ? 1 : 64; }

    static void yield() noexcept { ::sched_yield(); }

    bool timed_pause() noexcept;
    void end_wait() noexcept;
    void on_displaced(Clock::time_point now) noexcept;
    Clock::duration limit_at(Clock::time_point now) const noexcept;
    Clock::duration recent_wait_at(Clock::time_point now) const noexcept;

    Core core_;
    Clock::duration limit_;
    std::uint64_t polls_ = 0;
    Clock::time_point since_;  // the start of the wait, or zero
    Clock::time_point last_yield_;

    Clock::duration recent_wait_{};      // the longest that was worth spinning for
    Clock::time_point recent_wait_end_;  // of the latest that took at least half as long

    Clock::time_point contended_until_;  // another thread is taken to be busy on this core
    Clock::duration contended_span_{};
};

}  // namespace tutti::detail
