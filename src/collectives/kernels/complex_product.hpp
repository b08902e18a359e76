#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {

/// By the plain formula. Every NaN comes out as the same one, as in the other loops.
template <class Real>
void multiply_complex(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept {
    const auto canonical = [](Real value) {
        return std::isnan(value) ? std::numeric_limits<Real>::quiet_NaN() : value;
    };
    for (std::size_t i = 0; i < count; ++i) {
        const auto [a, b] = load_value<std::array<Real, 2>>(left, i);
        const auto [c, d] = load_value<std::array<Real, 2>>(right, i);
        store_value(std::array{canonical(a * c - b * d), canonical(a * d + b * c)}, to, i);
    }
}

}  // namespace tutti::detail
