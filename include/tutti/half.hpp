#pragma once

#include <tutti/detail/language.hpp>

#include <bit>
#include <cstdint>

namespace tutti {

/// IEEE 754 binary16, for storage. Conversion from `float` rounds to nearest even.
class float16 {
public:
    float16() = default;

    constexpr explicit float16(float value) noexcept {
        const auto all = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t magnitude = all & 0x7fff'ffffU;
        std::uint32_t half = 0;
        if (magnitude > 0x7f80'0000U) {  // NaN stays NaN, and becomes quiet
            half = 0x7e00U | (magnitude >> 13 & 0x3ffU);
        } else if (magnitude >= 0x4780'0000U) {  // 2^16 and above
            half = 0x7c00U;
        } else if (magnitude >= 0x3880'0000U) {  // 2^-14 and above: a normal number
            half = shift_to_even(magnitude - (112U << 23), 13);
        } else if (magnitude >= 0x3300'0000U) {  // 2^-25 and above: a multiple of 2^-24
            half = shift_to_even((magnitude & 0x7f'ffffU) | 0x80'0000U, 126 - (magnitude >> 23));
        }
        bits_ = static_cast<std::uint16_t>((all >> 16 & 0x8000U) | half);
    }

    constexpr operator float() const noexcept {
        const std::uint32_t sign = (bits_ & 0x8000U) << 16;
        const std::uint32_t magnitude = bits_ & 0x7fffU;
        if (magnitude >= 0x7c00U) return std::bit_cast<float>(sign | 0x7f80'0000U | magnitude << 13);
        if (magnitude >= 0x0400U) return std::bit_cast<float>(sign | ((magnitude << 13) + (112U << 23)));
        return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }

private:
    static constexpr std::uint32_t shift_to_even(std::uint32_t bits, std::uint32_t shift) noexcept {
        return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1U)) >> shift;
    }

    std::uint16_t bits_;
};

/// The upper half of a `float`, for storage. Conversion from `float` rounds to nearest even.
class bfloat16 {
public:
    bfloat16() = default;

    constexpr explicit bfloat16(float value) noexcept {
        const auto all = std::bit_cast<std::uint32_t>(value);
        const bool is_nan = (all & 0x7fff'ffffU) > 0x7f80'0000U;
        bits_ = static_cast<std::uint16_t>((is_nan ? all | 0x40'0000U : all + 0x7fffU + (all >> 16 & 1U)) >> 16);
    }

    constexpr operator float() const noexcept { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

private:
    std::uint16_t bits_;
};

}  // namespace tutti
