#pragma once

#include <chrono>

namespace tutti::detail {

/// Time in which this process was running. Operations read it from the tick, never from the clock.
using RunTime = std::chrono::milliseconds;

/// When a rank first asks the coordinator about a long wait, and how often after that if the deadline is far off.
inline constexpr RunTime first_inquiry{100};
inline constexpr RunTime inquiry_period{1000};

}  // namespace tutti::detail
