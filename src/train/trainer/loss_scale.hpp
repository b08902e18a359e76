#pragma once

#include <tutti/train/strategy.hpp>

#include <algorithm>
#include <array>
#include <atomic>

#include "train/trainer/registry.hpp"

namespace tutti::train::detail {

/// The factor that keeps a backward pass within the range of `float16`. Members agree on it without a message, since
/// they skip the same steps.
class LossScale {
public:
    /// Before the trainer starts, when its parameters are known.
    void start(const Strategy& strategy, Registry& registry) {
        const bool has_float16 = std::ranges::any_of(registry.entries(), [](const ParameterEntry& entry) {
            return entry.has_master() && entry.value.type() == ElementType::float16;
        });
        if (!strategy.loss_scale && !has_float16) return;
        period_ = strategy.loss_scale_period;
        state_[scale] = strategy.loss_scale.value_or(65536);
        registry.add_trainer_state("the loss scale", state_);
    }

    bool is_used() const noexcept { return period_ > 0; }
    double value() const noexcept { return state_[scale]; }

    /// `value`, for the program.
    double show() noexcept { return shown_ = value(); }

    /// Whether the program can have scaled its loss by the present value.
    bool is_known() const noexcept { return shown_ == value(); }

    void count_step(bool is_finite) noexcept {
        if (!is_used() || (is_finite && ++state_[finite_steps] < period_)) return;
        state_ = {is_finite ? 2 * value() : std::max(value() / 2, 1.0), 0};
    }

private:
    enum : std::uint8_t { scale, finite_steps };

    int period_ = 0;
    std::array<double, 2> state_{1, 0};  // an array, for the checkpoint
    std::atomic<double> shown_ = 1;
};

}  // namespace tutti::train::detail
