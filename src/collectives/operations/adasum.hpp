#pragma once

#include <tutti/detail/call.hpp>

#include <memory>
#include <span>

#include "collectives/operations/multi_step.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

/// An allreduce of each input by Adasum, with `call`'s scales. Checks the buffers, and throws `BadArgument`.
std::unique_ptr<MultiStepOperation> adasum(const Call& call, std::span<const View> inputs,
                                           std::span<const View> outputs, const Membership& membership,
                                           BlockPool& pool);

}  // namespace tutti::detail
