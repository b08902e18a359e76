#pragma once

#include <tutti/error.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace tutti {

/// The extents of a buffer, outermost first. The first counts its rows.
class Shape {
public:
    static constexpr std::size_t max_dimensions = 8;

    /// No shape: every element is a row.
    Shape() = default;

    /// Throws `Errc::invalid_argument` unless there are 1 to `max_dimensions` extents.
    explicit Shape(std::span<const std::size_t> extents) : dimensions_(extents.size()) {
        if (extents.empty() || extents.size() > max_dimensions) {
            throw Error(Errc::invalid_argument, "a shape has 1 to 8 extents, not " + std::to_string(extents.size()));
        }
        std::ranges::copy(extents, extents_.begin());
    }

    std::span<const std::size_t> extents() const noexcept { return {extents_.data(), dimensions_}; }

private:
    std::size_t dimensions_ = 0;
    std::array<std::size_t, max_dimensions> extents_{};
};

}  // namespace tutti
