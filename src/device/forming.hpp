#pragma once

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

/// Makes `clique`'s communicator, unless it has one. All of `among` do so in the same device operation, and each has
/// the turn.
Coroutine form(DeviceOperation& operation, Clique& clique, const Membership& among, unsigned strand);

}  // namespace tutti::detail::gpu
