// The back end for OpenCL. A stream is a command queue, and a device is one `cl_device_id` in one context.
#pragma once

#include "device/device.hpp"

namespace tutti::detail::gpu {

Platform& opencl_platform() noexcept;

/// The address that stands for element `offset` of the `cl_mem`. Handles that cannot be used get an address too, which
/// `Platform::device_of` refuses, so that all members hear of it.
std::byte* opencl_address(void* memory, void* queue, std::size_t offset, std::size_t element_size);

struct OpenclPlace {
    void* memory;
    std::size_t offset;  ///< In bytes.
};

/// The inverse. Throws `Errc::invalid_argument` if the `cl_mem` is gone.
OpenclPlace opencl_place(const void* address);

}  // namespace tutti::detail::gpu
