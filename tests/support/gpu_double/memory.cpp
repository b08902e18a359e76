#include "memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "state.hpp"

namespace tutti::gpu_double {
namespace {

constexpr std::size_t arena_half = std::size_t{128} << 30;
constexpr int arena_flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// The lower half is never accessible and lends device memory its addresses. Storage has the same offset in the upper
/// half. Offsets are handed out in a circle, so that a freed address stays invalid for a long time.
struct Arena {
    std::byte* base = static_cast<std::byte*>(mmap(nullptr, 2 * arena_half, PROT_NONE, arena_flags, -1, 0));
    std::size_t cursor = 0;
    std::map<std::size_t, Allocation> allocations;
    std::map<int, std::size_t> bytes_on_device;

    bool holds(const void* address) const { return address >= base && address < base + 2 * arena_half; }
    std::size_t offset_of(const void* address) const {
        return (static_cast<const std::byte*>(address) - base) % arena_half;
    }
};

/// Whole pages, and one more that stays inaccessible.
std::size_t extent_of(std::size_t bytes) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return (bytes + page - 1) / page * page + page;
}

bool find_room(Arena& arena, std::size_t extent) {
    for (int lap = 0; lap < 2; ++lap, arena.cursor = 0) {
        for (auto next = arena.allocations.lower_bound(arena.cursor);
             next != arena.allocations.end() && next->first < arena.cursor + extent; ++next) {
            arena.cursor = next->first + extent_of(next->second.storage.size());
        }
        if (arena.cursor + extent <= arena_half) return true;
    }
    return false;
}

void count_allocation(std::size_t bytes, std::size_t& total, std::size_t& live, std::size_t& peak) {
    ++total;
    live += bytes;
    peak = std::max(peak, live);
}

void check_for_race(std::string_view kind, const Access& access, const Clock& after, const Moment& moment) {
    const auto bytes = access.region.bytes;
    for (const Use& use : access.region.allocation->uses) {
        const bool overlap = use.bytes.begin() < bytes.end() && bytes.begin() < use.bytes.end();
        if (!overlap || !(use.writes || access.writes) || after.covers(use.moment)) continue;
        const std::string problem =
            use.moment == moment ? "operations of one group overlap: '" : "a stream wait is missing: '";
        fault(problem + std::string(kind) + (access.writes ? "' writes " : "' reads ") +
              (access.region.on_device() ? "device" : "pinned") + " memory that an earlier '" + std::string(use.kind) +
              (use.writes ? "' may still be writing" : "' may still be reading"));
    }
}

}  // namespace

Allocation* allocate(std::size_t bytes, int device, bool pinned) {
    auto& arena = the<Arena>();
    if (arena.base == MAP_FAILED) fault("the double cannot reserve its address space");
    if (bytes >= arena_half || (!pinned && bytes_in_use(device) + bytes > state().settings.memory_limit))
        return nullptr;
    if (!find_room(arena, extent_of(bytes))) return nullptr;
    const std::size_t offset = arena.cursor;
    const std::span storage(arena.base + arena_half + offset, bytes);
    if (mprotect(storage.data(), bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
    arena.cursor += extent_of(bytes);
    if (!hollow) {
        madvise(storage.data(), bytes, MADV_HUGEPAGE);
        fill_with_junk(storage);
    }

    Counters& counters = state().counters;
    if (pinned) {
        count_allocation(bytes, counters.pinned_allocations, counters.live_pinned_bytes, counters.peak_pinned_bytes);
    } else {
        count_allocation(bytes, counters.device_allocations, counters.live_device_bytes, counters.peak_device_bytes);
        arena.bytes_on_device[device] += bytes;
    }
    return &(arena.allocations[offset] = {pinned ? storage.data() : arena.base + offset, storage, device, pinned});
}

std::size_t bytes_in_use(int device) { return the<Arena>().bytes_on_device[device]; }

bool reserve(std::size_t bytes, int device) {
    if (bytes_in_use(device) + bytes > state().settings.memory_limit) return false;
    the<Arena>().bytes_on_device[device] += bytes;
    return true;
}

void unreserve(std::size_t bytes, int device) { the<Arena>().bytes_on_device[device] -= bytes; }

Allocation* allocation_at(const void* address) {
    auto& arena = the<Arena>();
    if (!arena.holds(address)) return nullptr;
    const auto next = arena.allocations.upper_bound(arena.offset_of(address));
    if (next == arena.allocations.begin()) return nullptr;
    Allocation& found = std::prev(next)->second;
    return !found.freed && address >= found.address && address < found.address + found.storage.size() ? &found
                                                                                                      : nullptr;
}

Region resolve(const void* address, std::size_t bytes) {
    if (address == nullptr) fault("a buffer is a null pointer");
    auto* start = static_cast<std::byte*>(const_cast<void*>(address));
    if (!the<Arena>().holds(address)) return {nullptr, {start, bytes}};
    Allocation* allocation = allocation_at(address);
    if (allocation == nullptr) fault("a buffer is in memory that has been freed, or was never allocated");
    const auto usable = allocation->storage.first(allocation->mapped.value_or(allocation->storage.size()));
    const auto rest = usable.subspan(std::min<std::size_t>(start - allocation->address, usable.size()));
    if (bytes > rest.size()) {
        fault("a buffer runs " + std::to_string(bytes - rest.size()) + " bytes past the end of its allocation");
    }
    return {allocation, rest.first(bytes)};
}

Allocation& retire(const void* address, bool pinned) {
    Allocation* allocation = allocation_at(address);
    if (allocation == nullptr || allocation->address != address || allocation->pinned != pinned) {
        fault(std::string("what is freed is not the start of live ") + (pinned ? "pinned" : "device") + " memory");
    }
    allocation->freed = true;
    const std::size_t bytes = allocation->storage.size();
    (pinned ? state().counters.live_pinned_bytes : state().counters.live_device_bytes) -= bytes;
    if (!pinned) the<Arena>().bytes_on_device[allocation->device] -= bytes;
    return *allocation;
}

void release(Allocation& allocation) {
    auto& arena = the<Arena>();
    if (mmap(allocation.storage.data(), allocation.storage.size(), PROT_NONE, arena_flags | MAP_FIXED, -1, 0) ==
        MAP_FAILED) {
        fault("the double cannot give memory back");
    }
    arena.allocations.erase(arena.offset_of(allocation.address));
}

void record_accesses(std::string_view kind, const std::vector<Access>& accesses, const Clock& after,
                     const Moment& moment) {
    for (const Access& access : accesses) {
        if (access.region.allocation != nullptr) check_for_race(kind, access, after, moment);
    }
    for (const Access& access : accesses) {
        if (access.region.allocation == nullptr) continue;
        const auto bytes = access.region.bytes;
        // Whatever would race with a use that is dropped here races with the new one too.
        std::erase_if(access.region.allocation->uses, [&](const Use& use) {
            const bool inside = use.bytes.begin() >= bytes.begin() && use.bytes.end() <= bytes.end();
            return use.moment.observed() || (inside && (access.writes || !use.writes) && after.covers(use.moment));
        });
        access.region.allocation->uses.push_back({bytes, access.writes, moment, kind});
    }
}

void fill_with_junk(std::span<std::byte> bytes) {
    if (!bytes.empty()) std::memset(bytes.data(), junk, bytes.size());
}

}  // namespace tutti::gpu_double
