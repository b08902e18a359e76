#pragma once

#include <span>

#include "device/device_operation.hpp"
#include "device/work.hpp"

namespace tutti::detail::gpu {

/// Runs a collective through the hosts' memory, a few segments at a time. `operation` has reached its lane, and has the
/// turn if it has device buffers.
Coroutine run_in_segments(DeviceOperation& operation, const Work& work, std::span<const MemberPlacement> placements);

}  // namespace tutti::detail::gpu
