// Operations whose parts differ in size. Where the receivers do not know the sizes, a first pass tells them, and the
// output is the call's sink. Each function checks its call, and throws `BadArgument`.
#pragma once

#include <tutti/detail/call.hpp>

#include <memory>

#include "collectives/operations/procedure.hpp"
#include "collectives/engine/membership.hpp"

namespace tutti::detail {

std::unique_ptr<Procedure> ragged_allgather(const Call& call, const Membership& membership);
std::unique_ptr<Procedure> ragged_alltoall(const Call& call, const Membership& membership);
std::unique_ptr<Procedure> ragged_broadcast(const Call& call, const Membership& membership);

}  // namespace tutti::detail
