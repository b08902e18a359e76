#pragma once

#include "device/device_operation.hpp"
#include "device/work.hpp"

namespace tutti::detail::gpu {

/// Finds out where the members' buffers are, and takes the route that follows from that.
Coroutine run_collective(DeviceOperation& operation, Work work, const Membership& membership);

}  // namespace tutti::detail::gpu
