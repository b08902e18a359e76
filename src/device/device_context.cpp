#include "device/device_context.hpp"

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

StagingMemory::StagingMemory(Device& device)
    : pinned(device.allocate_pinned((segments_in_flight + 1) * segment_bytes)),
      scratch(device.allocate(segments_in_flight * segment_bytes)),
      bounce{device.make_stream(), pinned.get() + segments_in_flight * segment_bytes} {
    for (std::size_t offset = 0; StagingArea & area : areas) {
        area = {device.make_stream(), pinned.get() + offset, scratch.get() + offset};
        offset += segment_bytes;
    }
}

Device& device_for_rank(int number) {
    const int count = count_devices();
    if (count == 1) return open_device(0);  // a launcher may show each rank its own
    if (number < count) return open_device(number);
    throw Error(Errc::invalid_argument,
                fmt::format("would need GPU {0}, but sees only {1} GPUs; start at most {1} ranks on a host, or set "
                            "TUTTI_GPU=0 for the others",
                            number, count));
}

DeviceContext::~DeviceContext() {
    allocation_.reset();
    if (tasks_.await_all(setup_.closing_limit)) return;
    log_warning("NCCL has not let go of its communicators; leaving without them");
    [[maybe_unused]] static const auto* const kept = staging_memory_.release();  // freeing it would wait for them too
}

void DeviceContext::require_no_obstacle() const {
    if (!setup_.obstacle.empty()) refuse("passed a device buffer, but {}", setup_.obstacle);
}

void DeviceContext::adopt(Device& device) {
    if (device_ != nullptr && device_ != &device) {
        throw Error(Errc::invalid_argument, fmt::format("cannot take GPU {}, since it has passed buffers on GPU {}",
                                                        device.index(), device_->index()));
    }
    device_ = &device;
}

void DeviceContext::check_memory(const void* memory) {
    require_no_obstacle();
    const std::optional<int> own = device_ != nullptr ? std::optional(device_->index()) : std::nullopt;
    const std::optional<int> found = find_device_of(memory, own);
    if (!found) refuse("passed host memory as a device buffer");
    if (!own) device_ = &open_device(*found);
    if (own && found != own) refuse("passed a buffer on GPU {}, but its GPU is {}; a rank has one", *found, *own);
}

Device& DeviceContext::device() {
    if (device_ != nullptr) [[likely]]
        return *device_;
    require_no_obstacle();
    return *(device_ = &open_device(current_device()));
}

Owned<Event> DeviceContext::take_event() {
    if (spare_events_.empty()) return device().make_event();
    Owned<Event> event = std::move(spare_events_.back());
    spare_events_.pop_back();
    return event;
}

void DeviceContext::give_back(Owned<Event> event) {
    constexpr std::size_t most_kept = 1024;
    if (event && spare_events_.size() < most_kept) if_memory_allows([&] { spare_events_.push_back(std::move(event)); });
}

bool DeviceContext::has_staging_memory() {
    if (staging_memory_) [[likely]]
        return true;
    if (!allocation_)
        allocation_.emplace(
            tasks_, [&own = device()](const auto& /*dropped*/) { return std::make_unique<StagingMemory>(own); });
    if (!allocation_->is_done()) return false;
    try {
        staging_memory_ = allocation_->take();
    } catch (...) {
        allocation_.reset();  // a later operation may find more memory
        throw;
    }
    allocation_.reset();
    return true;
}

Coroutine DeviceContext::lock_bounce_buffer(const void* user) {
    while (bounce_user_ != nullptr) co_await bounce_unlocked_;
    bounce_user_ = user;
}

void DeviceContext::unlock_bounce_buffer(const void* user) noexcept {
    if (bounce_user_ != user) return;
    bounce_user_ = nullptr;
    bounce_unlocked_.notify();
}

}  // namespace tutti::detail::gpu
