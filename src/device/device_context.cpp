#include "device/device_context.hpp"

#include "base/log.hpp"
#include "device/set_devices.hpp"

namespace tutti::detail::gpu {

std::unique_ptr<Backend> Backend::make(Engine& engine, std::shared_ptr<RankDevice> device, Setup setup) {
    return std::make_unique<DeviceContext>(engine, std::move(device), setup);
}

DeviceContext::~DeviceContext() {
    const bool have_ended = jobs.await_all(setup.closing_limit);
    if (!have_ended) log_warning("the device has not let go of its communicators; leaving without them");
    rank_device.release(have_ended);
}

std::unique_ptr<SetBackend> DeviceContext::open_set(const Membership& membership) {
    return std::make_unique<SetDevices>(*this, membership);
}

}  // namespace tutti::detail::gpu
