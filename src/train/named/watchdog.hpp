#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "train/named/request.hpp"

namespace tutti::detail::named {

/// Starts a thread that gets none of the program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

/// A thread that sleeps until a time that it was asked for. It is not told when that has lost its reason, so a stream
/// of requests that end in time hardly ever wakes it.
class Watchdog {
public:
    /// `check_deadlines` runs on the thread, and returns when to run it again. It must not throw.
    explicit Watchdog(std::function<Clock::time_point()> check_deadlines);
    ~Watchdog();

    /// Runs the check at `time`, or earlier.
    void wake_by(Clock::time_point time);

private:
    void run();

    std::function<Clock::time_point()> check_;
    std::mutex mutex_;
    std::condition_variable changed_;
    Clock::time_point next_ = Clock::time_point::max();
    bool is_stopping_ = false;
    std::thread thread_;
};

}  // namespace tutti::detail::named
