// NVIDIA's GPUs, with NCCL as their collective library. This header needs no toolkit.
#pragma once

#include "device/device.hpp"

namespace tutti::detail::gpu {

Platform& cuda_platform() noexcept;

/// Whether the environment hides all GPUs.
bool are_devices_hidden();

/// Loads and starts the driver.
int count_devices();

/// It lasts as long as the process. The first call for each index blocks, unless the program has used the device.
Device& open_device(int index);

}  // namespace tutti::detail::gpu
