#pragma once

#include <algorithm>
#include <chrono>

#include "base/run_clock.hpp"

namespace tutti::detail {

/// Longer time-outs are cut to this, so that adding one to a time cannot overflow.
inline constexpr std::chrono::milliseconds longest_timeout = std::chrono::years(100);

/// The end of a time-out that begins when this is made.
class Deadline {
public:
    explicit Deadline(std::chrono::milliseconds timeout) noexcept
        : end_(RunClock::now() + std::min(timeout, longest_timeout)) {}

    RunClock::time_point end() const noexcept { return end_; }
    bool has_passed() const noexcept { return RunClock::now() >= end_; }

    /// Is zero only once the deadline has passed.
    std::chrono::milliseconds left() const noexcept {
        return std::chrono::ceil<std::chrono::milliseconds>(std::max(end_ - RunClock::now(), RunClock::duration()));
    }

    /// `left()` as the time-out of one call of `poll`, which may return sooner.
    int left_for_poll() const noexcept {
        return static_cast<int>(std::min<std::chrono::milliseconds>(left(), std::chrono::hours(1)).count());
    }

private:
    RunClock::time_point end_;
};

}  // namespace tutti::detail
