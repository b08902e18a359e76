// Operations whose parts differ in size. Where the receivers do not know the sizes, a first collective tells them, and
// the output is the call's sink.
#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "collectives/operations/multi_step.hpp"

namespace tutti::detail {

/// A ragged allgather, alltoall or broadcast. Checks its call, and throws `BadArgument`. A call that gives its counts
/// is just one collective, so `arguments` is set as well. They are valid for as long as the operation lives.
std::unique_ptr<MultiStepOperation> ragged(const Call& call, const Membership& membership,
                                           CollectiveArguments& arguments);

}  // namespace tutti::detail
