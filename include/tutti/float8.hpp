// The two 8-bit floating types, with the names and the encodings that PyTorch gives them.
#pragma once

#include <tutti/detail/language.hpp>

#include <bit>
#include <cstdint>

namespace tutti {

namespace detail {

/// The finite magnitudes of an 8-bit float with so many bits after the point.
template <unsigned MantissaBits>
struct Float8Format {
    static constexpr unsigned dropped_bits = 23 - MantissaBits;
    static constexpr unsigned bias = (1U << (6 - MantissaBits)) - 1;
    static constexpr std::uint32_t rebias = (127 - bias) << 23;

    /// Beside this power of two, the last bit of a `float` is worth the least subnormal number.
    static constexpr std::uint32_t subnormal_base = (128 - bias + dropped_bits) << 23;

    /// Rounds the bits of a positive `float` to nearest even. The result may lie beyond the format's codes.
    static constexpr std::uint32_t encode(std::uint32_t magnitude) noexcept {
        if (magnitude < rebias + (1U << 23)) {
            const float sum = std::bit_cast<float>(magnitude) + std::bit_cast<float>(subnormal_base);
            return std::bit_cast<std::uint32_t>(sum) - subnormal_base;
        }
        return (magnitude - rebias + (1U << (dropped_bits - 1)) - 1 + (magnitude >> dropped_bits & 1U)) >> dropped_bits;
    }

    static constexpr std::uint32_t decode(std::uint32_t code) noexcept {
        if (code >= 1U << MantissaBits) return (code << dropped_bits) + rebias;
        return std::bit_cast<std::uint32_t>(std::bit_cast<float>(subnormal_base + code) -
                                            std::bit_cast<float>(subnormal_base));
    }
};

}  // namespace detail

/// Four bits of exponent and three of mantissa, for storage. Conversion from `float` rounds to nearest even. The type
/// has no infinity, so whatever rounds to more than 448 becomes NaN.
class float8_e4m3fn {
    using Format = detail::Float8Format<3>;

public:
    float8_e4m3fn() = default;

    constexpr explicit float8_e4m3fn(float value) noexcept {
        const auto all = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t code = Format::encode(all & 0x7fff'ffffU);
        bits_ = static_cast<std::uint8_t>((all >> 24 & 0x80U) | (code < 0x7fU ? code : 0x7fU));
    }

    constexpr operator float() const noexcept {
        const std::uint32_t code = bits_ & 0x7fU;
        return std::bit_cast<float>((bits_ & 0x80U) << 24 | (code < 0x7fU ? Format::decode(code) : 0x7fc0'0000U));
    }

private:
    std::uint8_t bits_;
};

/// The upper half of a `float16`, for storage. Conversion from `float` rounds to nearest even.
class float8_e5m2 {
    using Format = detail::Float8Format<2>;

public:
    float8_e5m2() = default;

    constexpr explicit float8_e5m2(float value) noexcept {
        const auto all = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t magnitude = all & 0x7fff'ffffU;
        const std::uint32_t code = Format::encode(magnitude);
        const std::uint32_t beyond = magnitude > 0x7f80'0000U ? 0x7fU : 0x7cU;  // NaN, or infinity
        bits_ = static_cast<std::uint8_t>((all >> 24 & 0x80U) | (code < 0x7cU ? code : beyond));
    }

    constexpr operator float() const noexcept {
        const std::uint32_t code = bits_ & 0x7fU;
        const std::uint32_t beyond = code > 0x7cU ? 0x7fc0'0000U : 0x7f80'0000U;
        return std::bit_cast<float>((bits_ & 0x80U) << 24 | (code < 0x7cU ? Format::decode(code) : beyond));
    }

private:
    std::uint8_t bits_;
};

}  // namespace tutti
