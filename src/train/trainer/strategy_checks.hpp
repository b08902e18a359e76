#pragma once

#include <tutti/train/strategy.hpp>

#include "train/common/agreement.hpp"

namespace tutti::train::detail {

inline constexpr int default_period = 4;

NamedValues named_values_of(const Strategy& strategy);

/// Throws `Errc::invalid_argument` for a bad value, or for two that conflict.
Strategy checked_strategy(const Strategy& strategy);

}  // namespace tutti::train::detail
