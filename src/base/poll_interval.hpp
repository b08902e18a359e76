#pragma once

#include <algorithm>
#include <chrono>

namespace tutti::detail {

/// When to look again at something that sends no event. It is a small fraction of the time since the last progress, so
/// that polling neither delays a result nor fills a core.
constexpr std::chrono::nanoseconds poll_interval_after(std::chrono::nanoseconds quiet) noexcept {
    using namespace std::chrono_literals;
    return std::clamp<std::chrono::nanoseconds>(quiet / 32, 30us, 2ms);
}

}  // namespace tutti::detail
