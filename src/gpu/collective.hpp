#pragma once

#include "gpu/errand.hpp"
#include "gpu/work.hpp"

namespace tutti::detail::gpu {

/// Finds out where the members' buffers are, and takes the route that follows from that.
Routine carry_collective(Errand& errand, Work work, const Membership& membership);

}  // namespace tutti::detail::gpu
