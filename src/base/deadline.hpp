#pragma once

#include <chrono>

namespace tutti::detail {

/// Longer time-outs are cut to this, so that adding one to a time cannot overflow.
inline constexpr std::chrono::milliseconds longest_timeout = std::chrono::years(100);

}  // namespace tutti::detail
