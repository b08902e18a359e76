#include "train/trainer/gradient_check.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log.hpp"
#include "train/common/errors.hpp"

namespace tutti::train::detail {

void GradientCheck::start(Registry& registry) {
    loss_scale_.start(strategy_, registry);
    if (is_needed()) registry.add_trainer_state("the count of skipped steps", skips_);
}

/// Every copy of a parameter that differs from the others counts once, so all members scale, or skip, alike.
void GradientCheck::find_own_squares(bool gradients_differ) {
    namespace arithmetic = tutti::detail::device_arithmetic;
    counted_.clear();
    slots_.clear();
    std::size_t slot = 0;
    for (ParameterEntry& entry : entries_) {
        const std::size_t first = slot + entry.offset / arithmetic::piece_length;
        if (entry.is_common) slot += arithmetic::pieces_in(entry.value.count());
        const bool is_counted_elsewhere =
            gradients_differ && !entry.is_common && entry.sharer_set != nullptr && entry.sharer_set->set.rank() != 0;
        if (is_counted_elsewhere || !entry.holds_gradient) continue;
        counted_.emplace_back(entry.combined_gradient());
        for (std::size_t piece = 0; piece < arithmetic::pieces_in(counted_.back().count()); ++piece)
            slots_.push_back(entry.is_common ? first + piece : SIZE_MAX);
    }
    if (!strategy_.clip_norm) return squares_.assign(1, examiner_.are_finite(counted_) ? 0 : INFINITY);
    squares_.assign(slot + 1, 0);
    const std::span<const double> pieces = examiner_.square_pieces(counted_);
    for (std::size_t piece = 0; piece < pieces.size(); ++piece)
        squares_[std::min(slots_[piece], slot)] += pieces[piece];
}

Task<bool> GradientCheck::run(std::int64_t step, bool gradients_differ) {
    const bool shards = strategy_.sharding != Sharding::none;
    find_own_squares(gradients_differ || shards);
    const std::span<double> differing = std::span(squares_).last(shards ? squares_.size() : 1);
    if (gradients_differ || shards) co_await set_.allreduce(differing, {.name = "gradient norm"});
    const double squares = std::accumulate(squares_.begin(), squares_.end(), 0.0);
    const double loss_scale = loss_scale_.value();
    loss_scale_.count_step(std::isfinite(squares));
    if (strategy_.clip_norm) norm_ = std::sqrt(squares) / loss_scale;
    if (!std::isfinite(squares)) {
        skip(step);
        co_return false;
    }
    skips_[in_a_row] = 0;
    const double clipping = norm_ > strategy_.clip_norm.value_or(INFINITY) ? *strategy_.clip_norm / norm_ : 1;
    for (ParameterEntry& entry : entries_) scale(entry.combined_gradient(), clipping / loss_scale);
    co_return true;
}

void GradientCheck::skip(std::int64_t step) {
    const auto bad = std::ranges::find_if(entries_, [this](ParameterEntry& entry) {
        return entry.holds_gradient && !examiner_.are_finite(std::array{ConstBuffer(entry.combined_gradient())});
    });
    const std::string cause = bad != entries_.end() ? fmt::format("the gradient of {} is not finite", quote(bad->name))
                                                    : "the gradient's norm is not finite";
    for (const ParameterEntry& entry : entries_) {  // the update may be what clears them for the next pass
        if (entry.gradient) tutti::detail::device_memory::clear(*entry.gradient);
        if (entry.residual) tutti::detail::device_memory::clear(entry.residual->buffer);  // it may be huge now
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
