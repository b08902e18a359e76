#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "collectives/operations/checks.hpp"
#include "collectives/operations/procedure.hpp"
#include "collectives/operations/signature.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

/// Checks a call's arguments, and turns it into work. Returns the procedure of an operation that needs one. Otherwise
/// it sets `arguments`; that of a send or a receive is a broadcast from the sender to the receiver. Throws
/// `BadArgument`.
std::unique_ptr<Procedure> prepare(const Call& call, const Membership& membership, BlockPool& pool,
                                   CollectiveArguments& arguments);

}  // namespace tutti::detail
