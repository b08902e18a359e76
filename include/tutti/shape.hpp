#pragma once

#include <tutti/error.hpp>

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
        if (extents.empty() || extents.size() > max_dimensions) refuse(extents.size());
        for (std::size_t axis = 0; axis < dimensions_; ++axis) extents_[axis] = extents[axis];
    }

    std::span<const std::size_t> extents() const noexcept { return {extents_.data(), dimensions_}; }

private:
    [[noreturn]] TUTTI_API static void refuse(std::size_t dimensions);

    std::size_t dimensions_ = 0;
    std::array<std::size_t, max_dimensions> extents_{};
};

}  // namespace tutti
