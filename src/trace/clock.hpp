#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>

#include "trace/identity.hpp"

namespace tutti::detail {

/// Nanoseconds on some host's steady clock.
using TraceTime = std::int64_t;

inline TraceTime trace_now() noexcept {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// How far another clock is ahead of this one. Each reading of it, made between two of this one, bounds that from both
/// sides.
class ClockOffset {
public:
    struct Reading {
        TraceTime asked = 0;
        TraceTime theirs = 0;
        TraceTime answered = 0;
    };

    /// For the first readings, which are too close together for the clocks to drift. Where the bounds allow that the
    /// two are one clock, as on one host, they are taken to be.
    void calibrate(const Reading& reading) noexcept {
        least_ = std::max(least_, reading.theirs - reading.answered);
        most_ = std::min(most_, reading.theirs - reading.asked);
        offset_ = least_ <= 0 && most_ >= 0 ? 0 : least_ + (most_ - least_) / 2;
    }

    /// Moves the estimate as little as the reading demands, so that a slow answer does no harm.
    void follow(const Reading& reading) noexcept {
        offset_ = std::min(std::max(offset_, reading.theirs - reading.answered), reading.theirs - reading.asked);
    }

    TraceTime value() const noexcept { return offset_; }

private:
    TraceTime least_ = std::numeric_limits<TraceTime>::min();
    TraceTime most_ = std::numeric_limits<TraceTime>::max();
    TraceTime offset_ = 0;
};

/// What a rank learns of its job's trace as it joins.
struct TraceSession {
    TraceIdentity trace{};
    std::string path{};  ///< The rank's own setting, made absolute.
    int run = 0;
    ClockOffset offset{};  ///< Of the trace's clock.
};

}  // namespace tutti::detail
