#pragma once

#include "device/device.hpp"
#include "device/opencl/loader.hpp"

namespace tutti::detail::gpu::cl {

/// The one `Device` for this pair. It retains the context for good.
Device& open_device(cl_context context, cl_device_id device);

/// Whether `open_device` has returned it.
bool is_open(const Device* device);

}  // namespace tutti::detail::gpu::cl
