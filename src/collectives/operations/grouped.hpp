#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "transport/messaging/block_pool.hpp"
#include "collectives/operations/procedure.hpp"
#include "collectives/engine/membership.hpp"

namespace tutti::detail {

/// A grouped allreduce, reduce_scatter or allgather. Checks its call, and throws `BadArgument`.
std::unique_ptr<Procedure> grouped(const Call& call, const Membership& membership, BlockPool& pool);

}  // namespace tutti::detail
