// The integer loops that vector instructions cannot express: exact scaling, division and 128-bit sums.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {

__extension__ using Int128 = __int128;

/// `value` times `scale`, truncated toward zero and clamped.
template <class T>
T scale_integer(T value, double scale) noexcept {
    if (scale == 1) return value;
    using Limits = std::numeric_limits<T>;
    const long double product = static_cast<long double>(value) * scale;
    if (product <= static_cast<long double>(Limits::min())) return Limits::min();
    if (product >= static_cast<long double>(Limits::max())) return Limits::max();
    return static_cast<T>(product);
}

template <class T, class Partial>
void widen_integers(std::byte* to, const std::byte* from, std::size_t count, double prescale) noexcept {
    for (std::size_t i = 0; i < count; ++i)
        store_value<Partial>(scale_integer(load_value<T>(from, i), prescale), to, i);
}

template <class T, class Partial>
void finish_integers(std::byte* to, const std::byte* from, std::size_t count, int divisor, double postscale) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
        auto value = load_value<Partial>(from, i);
        if constexpr (sizeof(Partial) > sizeof(T)) value /= divisor;  // Only an average has a divisor.
        store_value(scale_integer(static_cast<T>(value), postscale), to, i);
    }
}

template <class T, class Operation>
void combine_integers(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
        store_value(static_cast<T>(Operation{}(load_value<T>(left, i), load_value<T>(right, i))), to, i);
    }
}

}  // namespace tutti::detail
