#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <cstddef>

namespace tutti::detail {

/// Writes `count` times the element that `op` leaves every other unchanged by. `Reduction::refusal` must accept `op` on
/// `type`, and `op` is no average.
void fill_with_identity(std::byte* to, std::size_t count, ElementType type, Op op) noexcept;

}  // namespace tutti::detail
