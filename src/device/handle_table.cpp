#include "device/handle_table.hpp"

#include <tutti/error.hpp>

namespace tutti::detail::gpu {

namespace {

constexpr std::uint64_t range_bit = std::uint64_t{1} << 63;

/// Slots count from 1. The highest stays unused, so that the end of a buffer never wraps round to 0.
constexpr std::uint64_t slot_count = (range_bit >> HandleTable::offset_bits) - 2;

std::uint64_t slot_of(const void* address) noexcept {
    return (reinterpret_cast<std::uintptr_t>(address) ^ range_bit) >> HandleTable::offset_bits;
}

std::byte* start_of_slot(std::uint64_t slot) noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(range_bit | slot << HandleTable::offset_bits);
}

}  // namespace

bool HandleTable::is_in_range(const void* address) noexcept { return slot_of(address) <= slot_count; }
std::byte* HandleTable::nowhere() noexcept { return start_of_slot(0); }
bool HandleTable::is_nowhere(const void* address) noexcept { return slot_of(address) == 0; }

HandleTable::Entry HandleTable::add(void* handle) {
    const std::scoped_lock hold(mutex_);
    if (const auto known = slots_.find(handle); known != slots_.end()) return {start_of_slot(known->second), false};
    if (handles_.size() >= slot_count) throw Error(Errc::system, "has more device buffers than tutti can tell apart");
    do {
        last_slot_ = last_slot_ % slot_count + 1;
    } while (handles_.contains(last_slot_));
    handles_.emplace(last_slot_, handle);
    slots_.emplace(handle, last_slot_);
    return {start_of_slot(last_slot_), true};
}

void HandleTable::retire(void* handle) noexcept {
    const std::scoped_lock hold(mutex_);
    const auto known = slots_.find(handle);
    if (known == slots_.end()) return;
    handles_.erase(known->second);
    slots_.erase(known);
}

std::optional<HandleTable::Place> HandleTable::find(const void* address) const noexcept {
    const std::scoped_lock hold(mutex_);
    const auto known = handles_.find(slot_of(address));
    if (known == handles_.end()) return std::nullopt;
    return Place{known->second, reinterpret_cast<std::uintptr_t>(address) & largest_offset};
}

}  // namespace tutti::detail::gpu
