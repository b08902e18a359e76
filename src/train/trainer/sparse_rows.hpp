#pragma once

#include <tutti/buffer.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti::train::detail {

/// Rows of a gradient, with their indices, in host memory.
struct SparseRows {
    Buffer values() noexcept { return {bytes.data(), indices.size() * row_length, type}; }

    void append(std::span<const std::int64_t> more, ConstBuffer rows);

    /// Sorts the rows, and adds up those of one index in the order in which they came. Each sum is
    /// multiplied by `factor` before it is rounded.
    void coalesce(double factor = 1);

    ElementType type = ElementType::float32;
    std::size_t row_length = 0;
    std::vector<std::int64_t> indices{};
    std::vector<std::byte> bytes{};
};

}  // namespace tutti::train::detail
