// The list of back ends. A platform's public header has its number.
#include "device/cuda/platform.hpp"
#include "device/opencl/platform.hpp"

namespace tutti::detail::gpu {

Platform& platform_at(std::uint8_t index) noexcept { return index == 0 ? cuda_platform() : opencl_platform(); }

}  // namespace tutti::detail::gpu
