#pragma once

#include <tutti/detail/call.hpp>

#include <stdexcept>

#include "collectives/executor.hpp"

namespace tutti::detail {

/// Its text follows "rank 3 ": "passed root 7, but the set's ranks are 0 to 3".
struct BadArgument : std::runtime_error {
    using runtime_error::runtime_error;
};

/// Checks a call's arguments, and turns them into what the executor runs. Throws `BadArgument`.
void prepare(Pass& pass, const Call& call, const Membership& membership);

}  // namespace tutti::detail
