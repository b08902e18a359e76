#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tutti::detail {

/// The addresses of a buffer, as numbers, so that those of unrelated buffers can be compared.
struct AddressRange {
    static AddressRange of(const void* data, std::size_t bytes) noexcept {
        const auto begin = reinterpret_cast<std::uintptr_t>(data);
        return {begin, begin + bytes};
    }

    bool empty() const noexcept { return begin == end; }

    /// An empty range overlaps nothing.
    bool overlaps(const AddressRange& other) const noexcept {
        return std::max(begin, other.begin) < std::min(end, other.end);
    }

    bool contains(const AddressRange& other) const noexcept { return begin <= other.begin && other.end <= end; }

    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
};

}  // namespace tutti::detail
