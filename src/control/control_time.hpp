#pragma once

#include <chrono>

namespace tutti::detail {

/// A reading of one process's steady clock, which means nothing to another. Unlike `RunClock` it counts pauses, since
/// the other processes go on during them.
using ControlTime = std::chrono::nanoseconds;

inline ControlTime control_now() noexcept { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace tutti::detail
