#pragma once

#include <tutti/task.hpp>
#include <tutti/train/strategy.hpp>

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "train/trainer/loss_scale.hpp"
#include "train/trainer/numbers.hpp"
#include "train/trainer/parameter_entry.hpp"

namespace tutti::train::detail {

/// Takes the loss scale out of a step's combined gradient and clips it, or has the step skipped if it is not finite.
class GradientCheck {
public:
    /// So many skipped steps in a row are an error. A loss scale that halves at each comes down in far fewer.
    static constexpr std::int64_t skip_limit = 50;

    GradientCheck(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries)
        : set_(set), strategy_(strategy), entries_(entries) {}

    /// Before the trainer starts. Adds the state that checkpoints keep.
    void start(Registry& registry);

    /// Other strategies hand the update whatever gradient there is, as one process would.
    bool is_needed() const noexcept {
        return strategy_.clip_norm || strategy_.compression != Compression::none || loss_scale_.is_used();
    }

    /// Gives whether the update may run. If members hold different gradients for one update, it is a collective.
    Task<bool> run(std::int64_t step, bool gradients_differ);

    double norm() const noexcept { return norm_; }
    std::int64_t skipped_steps() const noexcept { return skips_[in_all]; }
    LossScale& loss_scale() noexcept { return loss_scale_; }
    const LossScale& loss_scale() const noexcept { return loss_scale_; }

private:
    void find_own_squares(bool gradients_differ);
    void skip(std::int64_t step);

    enum : std::uint8_t { in_all, in_a_row };

    ProcessSet set_;
    const Strategy& strategy_;
    std::deque<ParameterEntry>& entries_;
    double norm_ = 0;
    std::array<std::int64_t, 2> skips_{};
    LossScale loss_scale_;
    Examiner examiner_;
    std::vector<ConstBuffer> counted_;
    std::vector<std::size_t> slots_;  // in `squares_`, for each piece of `counted_`

    /// The sum for each piece of each parameter that `is_common`, then one for all other parameters. So the norm is
    /// added up in one order, whether those pieces are sharded or not. Without clipping it says only what is finite.
    std::vector<double> squares_;
};

}  // namespace tutti::train::detail
