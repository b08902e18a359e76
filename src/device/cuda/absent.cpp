// Stands for this folder in a build without the CUDA toolkit.
#include "device/cuda/platform.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr std::string_view reason = "tutti was built without CUDA; build it with -Dcuda=enabled";

[[noreturn]] void throw_absent() { throw Error(Errc::system, "cannot use a GPU: " + std::string(reason)); }

class AbsentCuda final : public CudaMachine {
public:
    std::string why_unavailable() override { return std::string(reason); }
    Device& device_of(const View& /*buffer*/, Device* /*preferred*/) override { throw_absent(); }
    int select(int /*number*/) override { throw_absent(); }
    bool are_devices_hidden() const override { return false; }
    int count_devices() override { throw_absent(); }
    Device& open_device(int /*index*/) override { throw_absent(); }
};

}  // namespace

IndexedPlatform& cuda_platform() noexcept {
    static AbsentCuda platform;
    return platform;
}

}  // namespace tutti::detail::gpu
