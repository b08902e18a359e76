// The floating-point loops that are left to the compiler: the conversions of the 8-bit types, and complex products.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {

template <class Float8>
void widen_float8(std::byte* to, const std::byte* from, std::size_t count, double prescale) noexcept {
    static constexpr auto values = [] {
        std::array<float, 256> all{};
        for (std::size_t code = 0; code < all.size(); ++code)
            all[code] = std::bit_cast<Float8>(static_cast<std::uint8_t>(code));
        return all;
    }();
    const auto scale = static_cast<float>(prescale);
    for (std::size_t i = 0; i < count; ++i) store_value(values[std::to_integer<std::size_t>(from[i])] * scale, to, i);
}

template <class Float8>
void finish_float8(std::byte* to, const std::byte* from, std::size_t count, int divisor, double postscale) noexcept {
    const auto scale = static_cast<float>(postscale);
    for (std::size_t i = 0; i < count; ++i)
        store_value(Float8(load_value<float>(from, i) / static_cast<float>(divisor) * scale), to, i);
}

/// By the plain formula. Every NaN comes out as the same one, as in the other loops.
template <class Real>
void multiply_complex(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept {
    const auto canonical = [](Real value) { return value == value ? value : std::numeric_limits<Real>::quiet_NaN(); };
    for (std::size_t i = 0; i < count; ++i) {
        const auto [a, b] = load_value<std::array<Real, 2>>(left, i);
        const auto [c, d] = load_value<std::array<Real, 2>>(right, i);
        store_value(std::array{canonical(a * c - b * d), canonical(a * d + b * c)}, to, i);
    }
}

}  // namespace tutti::detail
