#pragma once

#include <tutti/detail/call.hpp>

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

/// Does `call` as if it had been made with host copies of its device buffers, so the other members see no difference.
/// That is for Adasum, which needs whole vectors, and for the calls whose results are host vectors anyway.
Coroutine run_on_host_copies(DeviceOperation& operation, const Call& call, const Membership& membership);

}  // namespace tutti::detail::gpu
