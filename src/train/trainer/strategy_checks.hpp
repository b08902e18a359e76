#pragma once

#include <tutti/train/strategy.hpp>

#include "train/common/agreement.hpp"

namespace tutti::train::detail {

inline constexpr int default_period = 4;

/// Of `allreduce_quantized`, or zero if the strategy does not quantize.
constexpr int quantized_bits(const Strategy& strategy) noexcept {
    if (strategy.compression == Compression::int8) return 8;
    return strategy.compression == Compression::int4 ? 4 : 0;
}

/// Whether an adapter's gradients are copied as they come, and seen again only by the update.
constexpr bool copies_gradients(const Strategy& strategy) noexcept {
    return strategy.sharding != Sharding::none || strategy.mixed_precision || strategy.loss_scale;
}

/// Whether an adapter's backward pass returns with the combined gradients.
constexpr bool shows_combined_gradients(const Strategy& strategy) noexcept {
    return strategy.mode != Mode::local_sgd && !copies_gradients(strategy);
}

NamedValues named_values_of(const Strategy& strategy);

/// Throws `Errc::invalid_argument` for a bad value, or for two that conflict.
Strategy checked_strategy(const Strategy& strategy);

}  // namespace tutti::train::detail
