// Device memory and pinned memory, and the record of which work uses them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "clock.hpp"

namespace tutti::gpu_double {

struct Use {
    std::span<std::byte> bytes;
    bool writes = false;
    Moment moment;
    std::string_view kind;
};

struct Allocation {
    std::byte* address =
        nullptr;  ///< What the program is given. For device memory, touching it is a segmentation fault.
    std::span<std::byte> storage;
    int device = 0;
    bool pinned = false;
    bool managed = false;  ///< On the device, but the host may touch it.
    bool freed = false;
    cudaMemPool_t pool = nullptr;
    std::optional<std::size_t> mapped{};  ///< Of a reserved range, so many bytes from its start are memory.
    std::vector<Use> uses{};
};

struct Region {
    Allocation* allocation = nullptr;  ///< Null for pageable memory.
    std::span<std::byte> bytes;

    bool on_device() const { return allocation != nullptr && !allocation->pinned; }
};

struct Access {
    Region region;
    bool writes = false;
};

/// Null if there is no room.
Allocation* allocate(std::size_t bytes, int device, bool pinned);

std::size_t bytes_in_use(int device);

/// Device memory that has no address, as a communicator's. False if there is no room.
bool reserve(std::size_t bytes, int device);
void unreserve(std::size_t bytes, int device);

/// The live allocation that holds the address, or null.
Allocation* allocation_at(const void* address);

/// A fault unless the range lies in one live allocation, or in pageable memory.
Region resolve(const void* address, std::size_t bytes);

/// Ends the program's right to the allocation that starts at `address`. Its storage stays until `release`.
Allocation& retire(const void* address, bool pinned);
void release(Allocation& allocation);

/// Notes the accesses of one operation, which follows `after` and ends at `moment`. A race is a fault.
void record_accesses(std::string_view kind, const std::vector<Access>& accesses, const Clock& after,
                     const Moment& moment);

void fill_with_junk(std::span<std::byte> bytes);

}  // namespace tutti::gpu_double
