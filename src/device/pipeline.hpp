#pragma once

#include <cstdint>
#include <span>

#include "device/device_operation.hpp"
#include "device/work.hpp"

namespace tutti::detail::gpu {

/// Where a member's buffers are in one call.
enum class BufferPlacement : std::uint8_t { host, both, device };

/// A GPU host is a host whose members, two or more, all have device buffers, in a call that NCCL can do.
struct GpuHosts {
    bool exist = false;
    bool include_this_host = false;
};

GpuHosts find_gpu_hosts(const Work& work, std::span<const BufferPlacement> placements, const Membership& membership);

/// Runs a collective through the hosts' memory, a few segments at a time.
Coroutine run_in_segments(DeviceOperation& operation, const Work& work, GpuHosts gpu_hosts,
                          const Membership& membership);

}  // namespace tutti::detail::gpu
