// The work of a plan's steps, shared among a rank's threads if it is large enough. `helpers` may be null.
//
// An element's result does not depend on its position, so the bits are those that one thread would give.
#pragma once

#include <cstddef>
#include <span>

#include "base/helpers.hpp"
#include "collectives/engine/step_transfer.hpp"

namespace tutti::detail {

void copy_shared(Helpers* helpers, Target to, std::span<const std::byte> from) noexcept;

void convert_shared(Helpers* helpers, const Reduction& reduction, Target to, Operand from, std::size_t count) noexcept;

/// Stores the whole message of `receive`. The program's own combine need not be thread-safe, and is never shared.
void store_shared(Helpers* helpers, StepTransfer& receive, std::span<const std::byte> message) noexcept;

}  // namespace tutti::detail
