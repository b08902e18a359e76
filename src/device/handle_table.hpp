// Addresses for device memory that a platform names by a handle and an offset.
//
// The rest of tutti cuts buffers up, and checks them for overlap, by their addresses. So each handle gets a slot, and
// with it a range of addresses at which the host has no memory: bit 63 is set, the slot follows, and then the offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace tutti::detail::gpu {

/// Any thread may use it.
class HandleTable {
public:
    static constexpr int offset_bits = 40;
    static constexpr std::size_t largest_offset = (std::size_t{1} << offset_bits) - 1;

    struct Entry {
        std::byte* address;  ///< Of the offset 0.
        bool is_new;
    };

    struct Place {
        void* handle;
        std::size_t offset;
    };

    /// Whether `address` is in some slot's range, and so not the host's.
    static bool is_in_range(const void* address) noexcept;

    /// The start of a range that no handle ever gets.
    static std::byte* nowhere() noexcept;
    static bool is_nowhere(const void* address) noexcept;

    /// Gives `handle` a slot, unless it has one. Throws `Errc::system` if all are taken.
    Entry add(void* handle);

    /// Its slot is not given out again until all others have had their turn, so a stale address is recognised.
    void retire(void* handle) noexcept;

    std::optional<Place> find(const void* address) const noexcept;

private:
    mutable std::mutex mutex_;
    std::unordered_map<void*, std::uint64_t> slots_;
    std::unordered_map<std::uint64_t, void*> handles_;
    std::uint64_t last_slot_ = 0;
};

}  // namespace tutti::detail::gpu
