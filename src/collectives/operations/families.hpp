// The functions that make multi-step operations. Each checks its call, and throws `BadArgument`.
#pragma once

#include <tutti/detail/call.hpp>

#include <memory>
#include <span>

#include "collectives/operations/multi_step.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

/// A grouped allreduce, reduce_scatter or allgather.
std::unique_ptr<MultiStepOperation> grouped(const Call& call, const Membership& membership, BlockPool& pool);

/// A ragged allgather, alltoall, broadcast or reduce_scatter. Where the receivers do not know the sizes, a first
/// collective tells them, and the output is the call's sink. A call that gives its counts is just one collective, so
/// `arguments` is set as well. They are valid for as long as the operation lives.
std::unique_ptr<MultiStepOperation> ragged(const Call& call, const Membership& membership,
                                           CollectiveArguments& arguments);

/// A ragged gather or scatter.
std::unique_ptr<MultiStepOperation> rooted_ragged(const Call& call, const Membership& membership);

/// A plain collective for which this member has passed a buffer for each rank. It sets `arguments` as `ragged` does.
std::unique_ptr<MultiStepOperation> in_parts(const Call& call, const Membership& membership,
                                             CollectiveArguments& arguments);

/// Gives `arguments` the arithmetic of `call`, which is its op or its combine, and runs them. `layout` owns what else
/// they point to, or is null.
std::unique_ptr<MultiStepOperation> with_arithmetic(const Call& call, const Membership& membership,
                                                    CollectiveArguments& arguments,
                                                    std::unique_ptr<MultiStepOperation> layout);

/// An allreduce of values that may differ in size, by the call's combine.
std::unique_ptr<MultiStepOperation> value_reduction(const Call& call, const Membership& membership);

/// An allreduce of each input by Adasum, with `call`'s scales.
std::unique_ptr<MultiStepOperation> adasum(const Call& call, std::span<const View> inputs,
                                           std::span<const View> outputs, const Membership& membership,
                                           BlockPool& pool);

/// An allreduce that crosses hosts in a few bits.
std::unique_ptr<MultiStepOperation> quantized(const Call& call, const Membership& membership);

}  // namespace tutti::detail
