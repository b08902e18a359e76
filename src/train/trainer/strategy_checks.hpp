#pragma once

#include <tutti/train/strategy.hpp>

#include <string>
#include <utility>
#include <vector>

namespace tutti::train::detail {

inline constexpr int default_period = 4;

/// Things that members must agree on, in words: {"the strategy's `lanes`", "4"}, ...
using AgreedFields = std::vector<std::pair<std::string, std::string>>;

AgreedFields terms_of(const Strategy& strategy);

/// Throws `Errc::invalid_argument` for a bad value, or for two that conflict.
void check_strategy(const Strategy& strategy);

}  // namespace tutti::train::detail
