// Stands for this folder in a build without the CUDA toolkit.
#include "device/device.hpp"

namespace tutti::detail::gpu {

namespace {
[[noreturn]] void throw_absent() { throw Error(Errc::system, "cannot use a GPU: " + why_unavailable()); }
}  // namespace

std::string why_unavailable() { return "tutti was built without CUDA; build it with -Dcuda=enabled"; }
bool has_library_type(ElementType /*type*/) noexcept { return false; }
bool are_devices_hidden() { return false; }
int count_devices() { throw_absent(); }
int current_device() { throw_absent(); }
std::optional<int> find_device_of(const void* /*memory*/, std::optional<int> /*preferred*/) { throw_absent(); }
Device& open_device(int /*index*/) { throw_absent(); }
void prepare_environment(std::span<const std::string> /*interfaces*/) {}

}  // namespace tutti::detail::gpu
