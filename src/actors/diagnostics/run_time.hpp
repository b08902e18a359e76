#pragma once

#include <chrono>

namespace tutti::detail {

/// Time in which this process was running. Operations read it from the tick, never from the clock.
using RunTime = std::chrono::milliseconds;

/// A wait is first looked into after this long, and then once a period, but at least four times before its deadline.
inline constexpr RunTime first_inquiry{100};
inline constexpr RunTime inquiry_period{1000};

inline constexpr RunTime longest_timeout = std::chrono::years(100);

}  // namespace tutti::detail
