#pragma once

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

/// Forms `communicator`, unless it is formed. All of `among` do so in the same device operation, and each has
/// a granted launch request.
Coroutine form(DeviceOperation& operation, LazyCommunicator& communicator, const Membership& among, unsigned subtag);

}  // namespace tutti::detail::gpu
