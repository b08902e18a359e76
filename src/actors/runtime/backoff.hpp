#pragma once

#include <sched.h>

#include <chrono>

namespace tutti::detail {

/// Spin back-off for a thread whose polls find nothing: it spins, then yields its core between polls, then gives up.
class Backoff {
public:
    using Clock = std::chrono::steady_clock;

    /// On an `oversubscribed` machine the awaited rank may need this core, so the thread yields from the start.
    Backoff(bool oversubscribed, Clock::duration limit) noexcept : limit_(limit), oversubscribed_(oversubscribed) {}

    void reset() noexcept { polls_ = 0; }

    /// Call it after each poll that found nothing. Returns false when it is time to sleep.
    bool pause() noexcept {
        const int untimed_polls = oversubscribed_ ? 1 : 64;  // a healthy small operation ends before the clock is read
        if (++polls_ <= untimed_polls) return relax(oversubscribed_);
        const Clock::time_point now = Clock::now();
        if (polls_ == untimed_polls + 1) since_ = now;
        return now - since_ < limit_ && relax(oversubscribed_ || now - since_ > spin_limit);
    }

private:
    static constexpr std::chrono::microseconds spin_limit{50};

    static bool relax(bool yield) noexcept {
        if (yield) {
            ::sched_yield();
        } else {
#if defined(__x86_64__)
            __builtin_ia32_pause();
#elif defined(__aarch64__)
            asm volatile("yield");
#endif
        }
        return true;
    }

    Clock::duration limit_;
    Clock::time_point since_;
    int polls_ = 0;
    bool oversubscribed_;
};

}  // namespace tutti::detail
