#pragma once

#include <sched.h>

#include <chrono>

namespace tutti::detail {

/// Paces a thread that polls in vain: it spins, then yields its core between polls, then gives up.
class Backoff {
public:
    using Clock = std::chrono::steady_clock;

    /// When `crowded`, the awaited rank may need this very core, so there is no spinning.
    Backoff(bool crowded, Clock::duration limit) noexcept : limit_(limit), oversubscribed_(crowded) {}

    void reset() noexcept { polls_ = 0; }

    /// Call it after each poll that found nothing. Returns false when it is time to sleep.
    bool pause() noexcept {
        const int unclocked = oversubscribed_ ? 1 : 64;  // a healthy small operation ends before the clock is read
        if (++polls_ <= unclocked) return rest(oversubscribed_);
        const Clock::time_point now = Clock::now();
        if (polls_ == unclocked + 1) since_ = now;
        return now - since_ < limit_ && rest(oversubscribed_ || now - since_ > spin_limit);
    }

private:
    static constexpr std::chrono::microseconds spin_limit{50};

    static bool rest(bool yield) noexcept {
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
