#pragma once

#include <cstdint>
#include <span>

#include "device/device_operation.hpp"
#include "device/work.hpp"

namespace tutti::detail::gpu {

/// Where a member's buffers are in one call.
enum class Residence : std::uint8_t { host, both, device };

/// An island is a host whose members, two or more, all have device buffers, in a call that NCCL can do.
struct Islands {
    bool exist = false;
    bool include_this_host = false;
};

Islands find_islands(const Work& work, std::span<const Residence> roll, const Membership& membership);

/// Carries a collective through the hosts' memory, a few segments at a time.
Coroutine carry_in_segments(DeviceOperation& operation, const Work& work, Islands islands,
                            const Membership& membership);

}  // namespace tutti::detail::gpu
