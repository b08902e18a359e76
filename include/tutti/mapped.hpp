#pragma once

#include <tutti/export.hpp>

#include <cstddef>
#include <limits>
#include <new>
#include <type_traits>
#include <vector>

namespace tutti {

namespace detail {

inline constexpr std::size_t mapped_alignment = 128;

TUTTI_API void* allocate_mapped(std::size_t bytes);
TUTTI_API void deallocate_mapped(void* memory, std::size_t bytes) noexcept;

}  // namespace detail

/// Allocates memory that the other ranks of this host can map. An operation on such memory needs no intermediate copy,
/// since each rank reads the others' buffers in place. No other rank ever writes to it.
///
/// Using it changes no result and adds no wait for another rank's call, so members need not agree on using it.
///
/// Any thread may use it, with or without a `Runtime`. It gives ordinary memory for small allocations, and wherever the
/// system limits shared memory. `fork` copies what is allocated, so that the child has its own.
template <class T>
struct MappedAllocator {
    using value_type = T;

    MappedAllocator() noexcept = default;

    template <class Other>
    MappedAllocator(const MappedAllocator<Other>& /*other*/) noexcept {}

    /// Aligned to 128 bytes. Throws `std::bad_alloc`.
    [[nodiscard]] T* allocate(std::size_t count) const {
        static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= detail::mapped_alignment,
                      "mapped memory is for elements that can be sent");
        if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_array_new_length();
        return static_cast<T*>(detail::allocate_mapped(count * sizeof(T)));
    }

    void deallocate(T* memory, std::size_t count) const noexcept {
        detail::deallocate_mapped(memory, count * sizeof(T));
    }

    template <class Other>
    bool operator==(const MappedAllocator<Other>& /*other*/) const noexcept {
        return true;
    }
};

template <class T>
using MappedVector = std::vector<T, MappedAllocator<T>>;

}  // namespace tutti
