// What the adapters of other libraries' tensors share.
#pragma once

#include <tutti/buffer.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tutti::detail {

/// A contiguous tensor, wherever `place` says that it is. Extents beyond a `Shape`'s are merged into its last.
// NOLINTNEXTLINE(bugprone-exception-escape): no shape gets too many extents
inline Buffer tensor_buffer(View place, std::span<const std::int64_t> extents) noexcept {
    std::array<std::size_t, Shape::max_dimensions> kept{};
    kept.fill(1);
    place.count = 1;
    place.element_size = size_of(place.type);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        if (extents[axis] < 0) return refused_buffer("has a negative extent");
        const auto extent = static_cast<std::size_t>(extents[axis]);
        kept[std::min(axis, kept.size() - 1)] *= extent;
        if (__builtin_mul_overflow(place.count, extent, &place.count)) return refused_buffer("has too many elements");
    }
    const Shape shape =
        extents.size() < 2 ? Shape() : Shape(std::span(kept).first(std::min(extents.size(), kept.size())));
    place.shape = &shape;
    return Access::make<Buffer>(place);
}

}  // namespace tutti::detail
