// The coroutines that a device operation can run.
#pragma once

#include "device/device_operation.hpp"
#include "device/work.hpp"

#include <tutti/detail/call.hpp>

namespace tutti::detail::gpu {

/// Finds out where the members' buffers are, and takes the route that follows from that.
Coroutine run_collective(DeviceOperation& operation, Work work, const Membership& membership, bool may_launch_early);

/// Moves the bytes of one end of a message. `end` is read only once the operation has reached its lane.
Coroutine run_message(DeviceOperation& operation, const MessageEnd& end);

/// Does `call` as if it had been made with host copies of its device buffers, so the other members see no difference.
/// That is for Adasum, which needs whole vectors, for the calls whose results are host vectors anyway, and for those
/// that NCCL lacks: the scans, the program's own combine, and a ragged gather or scatter.
Coroutine run_on_host_copies(DeviceOperation& operation, const Call& call, const Membership& membership);

/// Forms `communicator`, unless it is formed. All of `among` do so in the same device operation, and each has
/// a granted launch request.
Coroutine form(DeviceOperation& operation, LazyCommunicator& communicator, const Membership& among, unsigned subtag);

}  // namespace tutti::detail::gpu
