#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "collectives/operations/checks.hpp"
#include "collectives/operations/multi_step.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

/// Checks a call's arguments, and turns it into work. Returns the multi-step operation of a call that needs one.
/// Otherwise it sets `arguments`. Throws `BadArgument`.
std::unique_ptr<MultiStepOperation> prepare(const Call& call, const Membership& membership, BlockPool& pool,
                                            CollectiveArguments& arguments);

}  // namespace tutti::detail
