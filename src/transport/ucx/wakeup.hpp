#pragma once

#include "base/descriptor.hpp"

#include <chrono>
#include <span>

namespace tutti::detail::ucx {

/// The one descriptor on which a transport sleeps. It is readable when a worker's is, or when it is time to poll a
/// device that has no events.
class Wakeup {
public:
    Wakeup(std::span<const int> descriptors, bool lacks_events);

    int descriptor() const noexcept { return descriptor_; }

    /// Something has happened, so more is likely soon.
    void on_progress() noexcept { has_progressed_ = true; }

    /// Call it before each sleep. While `is_waiting`, a device without events is polled after a small fraction of the
    /// time since the last progress, so that polling neither delays a result nor fills a core.
    void arm(bool is_waiting) noexcept;

private:
    using Clock = std::chrono::steady_clock;

    int descriptor_;
    Descriptor all_;  // only where there are several
    Descriptor timer_;
    bool has_progressed_ = true;
    Clock::time_point quiet_since_;
};

}  // namespace tutti::detail::ucx
