#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "base/descriptor.hpp"
#include "transport/shm/snapshot.hpp"

namespace tutti::detail {

/// The memory of this process that others can map. It lies in a few regions, each a file without a name and at least as
/// large as all before it. A region keeps its place for good, so a neighbour maps it once; only its pages come and go.
/// A forked child gets a private copy of what is allocated.
class MappedHeap {
public:
    static constexpr std::size_t alignment = 128;
    static constexpr std::uint32_t most_regions = 32;

    /// Less is quicker to copy than to read in its place, and is allocated as ordinary memory.
    static constexpr std::size_t least_bytes = 1024;

    struct Region {
        bool holds(const void* address) const noexcept { return offset_of(address) < size; }
        std::size_t offset_of(const void* address) const noexcept {
            return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(base);
        }

        std::byte* base = nullptr;
        std::size_t size = 0;
        Descriptor memory;  ///< None for one that a forked child has inherited.
        std::size_t dumped_bytes = 0;
        Snapshot snapshot{};  ///< During a fork.
    };

    /// It is never destroyed, since objects with static storage may use it.
    static MappedHeap& instance();

    /// Ordinary memory, if no region has room and none can be added. Throws `std::bad_alloc`.
    void* allocate(std::size_t bytes);
    void deallocate(void* memory, std::size_t bytes) noexcept;

    /// Takes no lock.
    std::span<const Region> regions() const noexcept {
        return {regions_.data(), region_count_.load(std::memory_order_acquire)};
    }

    /// Null if the address is in none.
    const Region* region_of(const void* address) const noexcept {
        for (const Region& region : regions()) {
            if (region.holds(address)) return &region;
        }
        return nullptr;
    }

private:
    using Gaps = std::map<std::byte*, std::size_t>;

    MappedHeap();

    std::byte* take(std::size_t size);
    bool add_region(std::size_t least_size);
    void add_gap(std::byte* begin, std::size_t size);
    void remove_gap(Gaps::iterator gap) noexcept;
    void return_idle_pages() noexcept;
    static void dump_front(Region& region, std::size_t bytes) noexcept;

    Snapshot::Parts allocated_parts(const Region& region) const;
    void before_fork() noexcept;
    void after_fork_in_parent() noexcept;
    void after_fork_in_child() noexcept;

    std::array<Region, most_regions> regions_;
    std::atomic<std::uint32_t> region_count_ = 0;

    std::mutex mutex_;
    Gaps gaps_;  // the sizes of the free stretches. None borders on another of its region
    std::set<std::pair<std::size_t, std::byte*>> gaps_by_size_;
    std::size_t idle_bytes_ = 0;  // freed, less those taken, since pages were last returned
    bool lacks_snapshot_ = false;
};

}  // namespace tutti::detail
