#pragma once

#include <chrono>

namespace tutti::detail {

/// The clock of all deadlines. It is the steady clock, less the time for which the process was paused: by Ctrl-Z, a
/// debugger or a freezer. It is never ahead of real time, so a wait may sleep for the time that is left, and must then
/// read the clock again. The standard library's `wait_until` does that.
class RunClock {
public:
    // NOLINTBEGIN(readability-identifier-naming): the standard's names
    using duration = std::chrono::nanoseconds;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<RunClock>;
    // NOLINTEND(readability-identifier-naming)
    static constexpr bool is_steady = false;

    /// The most that one pause adds to the clock.
    static constexpr std::chrono::milliseconds longest_gap{500};

    /// Takes no lock.
    static time_point now() noexcept;

    /// The clock leaves out pauses only while one of these exists. They share a thread that wakes four times a second,
    /// and takes a late wake-up for a pause. In a forked child the clock counts all time.
    class PauseDetector {
    public:
        /// Throws `Errc::system`.
        PauseDetector();
        PauseDetector(const PauseDetector&) = delete;
        PauseDetector& operator=(const PauseDetector&) = delete;
        ~PauseDetector();

    private:
        unsigned forks_;
    };
};

}  // namespace tutti::detail
