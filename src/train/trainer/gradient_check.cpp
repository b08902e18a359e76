#include "train/trainer/gradient_check.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "train/common/errors.hpp"

namespace tutti::train::detail {

namespace {

Buffer gradient_values(ParameterEntry& entry) { return entry.sparse ? entry.sparse->values() : *entry.gradient; }

}  // namespace

/// Every copy of a parameter that differs from the others counts once, so all members scale, or skip, alike.
Task<bool> GradientCheck::run(std::int64_t step, bool gradients_differ) {
    counted_.clear();
    for (ParameterEntry& entry : entries_) {
        const bool is_counted_elsewhere =
            gradients_differ && entry.sharer_set != nullptr && entry.sharer_set->set.rank() != 0;
        if (!is_counted_elsewhere && entry.holds_gradient) counted_.emplace_back(gradient_values(entry));
    }
    double squares = 0;  // without clipping, only whether it is finite
    if (strategy_.clip_norm) {
        squares = examiner_.sum_of_squares(counted_);
    } else if (!examiner_.are_finite(counted_)) {
        squares = INFINITY;
    }
    if (gradients_differ) co_await set_.allreduce(std::span(&squares, 1), {.name = "gradient norm"});
    if (strategy_.clip_norm) norm_ = std::sqrt(squares);
    if (!std::isfinite(squares)) {
        skip(step);
        co_return false;
    }
    skips_[in_a_row] = 0;
    if (norm_ > strategy_.clip_norm.value_or(INFINITY)) {
        for (ParameterEntry& entry : entries_) scale(gradient_values(entry), *strategy_.clip_norm / norm_);
    }
    co_return true;
}

void GradientCheck::skip(std::int64_t step) {
    const auto bad = std::ranges::find_if(entries_, [this](ParameterEntry& entry) {
        return entry.holds_gradient && !examiner_.are_finite(std::array{ConstBuffer(gradient_values(entry))});
    });
    const std::string cause = bad != entries_.end() ? fmt::format("the gradient of {} is not finite", quote(bad->name))
                                                    : "the gradient's norm is not finite";
    for (const ParameterEntry& entry : entries_) {  // the update may be what clears them for the next pass
        if (entry.gradient) tutti::detail::device_memory::clear(*entry.gradient);
    }
    ++skips_[in_all];
    if (++skips_[in_a_row] >= skip_limit) {
        throw_invalid(
            "{} steps in a row were skipped, the last since {}; lower the learning rate or the loss scale, and choose "
            "each batch by batches(), which unlike steps() moves on after a skipped step",
            skips_[in_a_row], cause);
    }
    if (set_.rank() == 0 || strategy_.mode == Mode::local_sgd)
        tutti::detail::log_warning_and_flush(fmt::format("step {} is skipped, since {}", step, cause));
}

}  // namespace tutti::train::detail
