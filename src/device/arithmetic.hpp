// Runs the functions of kernels.h.
#pragma once

#include "device/device.hpp"

namespace tutti::detail::gpu {

/// Queues `to` = `from` times `factor`, for `count` floating-point elements. The two are the same or apart.
void convert(Device& device, std::byte* to, ElementType to_type, const std::byte* from, ElementType from_type,
             std::size_t count, double factor, Stream* stream);

}  // namespace tutti::detail::gpu
