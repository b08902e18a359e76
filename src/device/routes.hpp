// The operations that a set's calls can become. Each throws `BadArgument` if it cannot take the call.
#pragma once

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

using Submission = SetBackend::Submission;

/// Goes through the collective library, or else through the pipeline. `prepared` is what `prepare` made of the call.
std::unique_ptr<DeviceOperation> collective_operation(SetDevices& set, const Submission& submission,
                                                      std::unique_ptr<MultiStepOperation> prepared);

/// Does the call as if it had been made with host copies of its device buffers, so the other members see no difference.
/// That is for short calls in a mixed set, for Adasum, which needs whole vectors, for the calls whose results are host
/// vectors anyway, and for the scans, the program's own combine, and a ragged gather or scatter.
std::unique_ptr<DeviceOperation> operation_on_host_copies(SetDevices& set, const Submission& submission);

/// Forms the communicators that the set's calls will need.
std::unique_ptr<DeviceOperation> connecting_operation(SetDevices& set, const Submission& submission);

/// Moves the bytes of one end of a message.
std::unique_ptr<DeviceOperation> message_operation(SetDevices& set, const MessageEnd& end, DeviceCall* on_device);

// Steps that several of them have.

/// Forms `queue`, unless it is formed. All of `among` do so in the same operation, and each has the turn.
Coroutine form(DeviceOperation& operation, std::shared_ptr<KernelQueue>& queue, const Membership& among,
               Priority priority, unsigned subtag);

/// The same for a lane of the set, and for the members of this host. Both then make their usual connections.
Coroutine form_lane(DeviceOperation& operation, SetDevices::LaneQueue& lane);
Coroutine form_host(DeviceOperation& operation);

}  // namespace tutti::detail::gpu
