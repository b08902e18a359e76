// The list of back ends. A platform's public header has its number.
#include "device/cuda/platform.hpp"
#include "device/opencl/platform.hpp"

namespace tutti::detail::gpu {

IndexedPlatform& default_platform() noexcept { return cuda_platform(); }

Platform& platform_at(std::uint8_t index) noexcept {
    return index == default_platform_number ? default_platform() : opencl_platform();
}

}  // namespace tutti::detail::gpu
