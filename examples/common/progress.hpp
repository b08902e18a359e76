#pragma once

#include "plan.hpp"

#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <cstdio>

namespace example {

/// Prints a run's loss and speed.
class Progress {
public:
    Progress(const Plan& plan, std::int64_t steps_done) : plan_(plan), last_step_(steps_done) {}

    /// `loss` is the mean since the last line.
    void print(std::int64_t step, double loss) {
        const Clock::time_point now = Clock::now();
        const auto samples = static_cast<double>(plan_.samples_until(step) - plan_.samples_until(last_step_));
        const double seconds = std::chrono::duration<double>(now - last_time_).count();
        const std::int64_t epoch = (step - 1) / plan_.steps_per_epoch + 1;
        std::printf("epoch %2" PRId64 "  step %5" PRId64 "/%" PRId64 "  loss %.4f  %7.0f samples/s\n", epoch, step,
                    plan_.steps, loss, samples / seconds);
        std::fflush(stdout);
        last_step_ = step;
        last_time_ = now;
    }

private:
    using Clock = std::chrono::steady_clock;

    Plan plan_;
    std::int64_t last_step_;
    Clock::time_point last_time_ = Clock::now();
};

}  // namespace example
