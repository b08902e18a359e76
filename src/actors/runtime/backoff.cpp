#include "actors/runtime/backoff.hpp"

#include <algorithm>
#include <utility>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr auto yield_interval = 50us;

// Waking costs some tens of microseconds, which is under a percent of any longer wait.
constexpr auto longest_covered_wait = 10ms;
constexpr auto recent_wait_lifetime = 1s;

// A yield to a busy thread lasts its whole time slice. So a thread that has lost its core for this long stops yielding,
// and soon sleeps instead, since the kernel favours a thread that wakes. It tries again after a span that doubles.
constexpr auto displacement = 500us;
constexpr auto contended_limit = 200us;
constexpr auto shortest_contended_span = 10ms;
constexpr auto longest_contended_span = 2s;

}  // namespace

[[gnu::noinline]] bool Backoff::timed_pause() noexcept {
    const Clock::time_point now = Clock::now();
    if (since_ == Clock::time_point()) since_ = last_yield_ = now;
    if (now - since_ >= limit_at(now)) return false;

    if (core_ == Core::shared) {
        yield();
    } else if (now - last_yield_ > yield_interval && now >= contended_until_) {
        yield();
        last_yield_ = Clock::now();
        if (core_ == Core::owned && last_yield_ - now > displacement) on_displaced(last_yield_);
    } else {
        relax();
    }
    return true;
}

[[gnu::noinline]] void Backoff::end_wait() noexcept {
    const Clock::time_point start = std::exchange(since_, {});
    if (core_ != Core::owned) return;
    const Clock::time_point now = Clock::now();
    if (now - start > longest_covered_wait) return;
    const Clock::duration longest = recent_wait_at(now);
    if (2 * (now - start) < longest) return;
    recent_wait_ = std::max(longest, now - start);
    recent_wait_end_ = now;
}

void Backoff::on_displaced(Clock::time_point now) noexcept {
    const bool has_come_back = now - contended_until_ < contended_span_;
    contended_span_ = has_come_back ? std::min<Clock::duration>(2 * contended_span_, longest_contended_span)
                                    : shortest_contended_span;
    contended_until_ = now + contended_span_;
}

Backoff::Clock::duration Backoff::limit_at(Clock::time_point now) const noexcept {
    if (now < contended_until_) return std::min<Clock::duration>(limit_, contended_limit);
    return std::max(limit_, 2 * recent_wait_at(now));
}

Backoff::Clock::duration Backoff::recent_wait_at(Clock::time_point now) const noexcept {
    return now - recent_wait_end_ < recent_wait_lifetime ? recent_wait_ : Clock::duration();
}

}  // namespace tutti::detail
