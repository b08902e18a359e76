#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "collectives/operations/multi_step.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

/// A grouped allreduce, reduce_scatter or allgather. Checks its call, and throws `BadArgument`.
std::unique_ptr<MultiStepOperation> grouped(const Call& call, const Membership& membership, BlockPool& pool);

}  // namespace tutti::detail
