// Stands for this folder in a build without OpenCL's headers.
#include "device/handle_table.hpp"
#include "device/opencl/platform.hpp"

namespace tutti::detail::gpu {

namespace {

class AbsentOpencl final : public Platform {
public:
    std::string why_unavailable() override { return "tutti was built without OpenCL; build it with -Dopencl=enabled"; }
    Device& device_of(const View& /*buffer*/, Device* /*preferred*/) override { refuse(); }

    [[noreturn]] void refuse() { throw Error(Errc::system, "cannot use OpenCL: " + why_unavailable()); }
};

AbsentOpencl absent_opencl;

}  // namespace

Platform& opencl_platform() noexcept { return absent_opencl; }

std::byte* opencl_address(void* /*memory*/, void* /*queue*/, std::size_t /*offset*/, std::size_t /*element_size*/) {
    return HandleTable::nowhere();
}

OpenclPlace opencl_place(const void* /*address*/) { absent_opencl.refuse(); }

}  // namespace tutti::detail::gpu
