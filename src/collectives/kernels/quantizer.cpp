// Highway compiles this file once for each target, by including it again. The compiler vectorises the loops.
#include "collectives/kernels/quantizer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collectives/kernels/quantizer.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::detail::HWY_NAMESPACE {
namespace {

constexpr std::size_t length = Quantizer::block_length;

using Unit = std::uint16_t;  // the upper half of a float
using Levels = std::array<std::int8_t, length>;
using Indices = std::array<std::uint8_t, length>;  // into `few_levels`

constexpr Unit least_unit = 0x0080;  // 2^-126
constexpr Unit most_unit = 0x7c01;   // 127 times the next one would overflow
constexpr Unit nan_unit = 0x7fc0;

/// They give bell-shaped values nearly the least squared error. The largest element is positive in units, so that side
/// reaches further. The gaps are odd, so a value and its nearest integer have the same nearest level.
constexpr std::array<std::int8_t, 16> few_levels{-111, -84, -65, -50, -35, -22, -11, 0,
                                                 11,   22,  33,  46,  61,  78,  99,  126};

HWY_INLINE float value_of(Unit unit) { return std::bit_cast<float>(std::uint32_t{unit} << 16); }

HWY_INLINE Unit unit_for(const float* values) {
    std::uint32_t largest = 0;  // its magnitude, and then its sign
    for (std::size_t at = 0; at < length; ++at) {
        const auto bits = std::bit_cast<std::uint32_t>(values[at]);
        largest = std::max(largest, bits << 1 | bits >> 31);
    }
    if (largest >= 0xff00'0000) return nan_unit;
    const auto exact = std::bit_cast<std::uint32_t>(std::bit_cast<float>(largest >> 1) / 127);
    return static_cast<Unit>(std::clamp<std::uint32_t>((exact + 0xffff) >> 16, least_unit, most_unit) | largest << 15);
}

/// Stores the level that is nearest to each integer.
template <int Bits>
HWY_INLINE void store_levels(const Levels& integers, std::byte* HWY_RESTRICT to) {
    if constexpr (Bits == 8) {
        std::memcpy(to, integers.data(), length);
    } else {
        Indices indices{};
        for (int index = 1; index < 16; ++index) {
            const auto below = static_cast<std::int8_t>((few_levels[index - 1] + few_levels[index]) >> 1);
            for (std::size_t at = 0; at < length; ++at) indices[at] += integers[at] > below ? 1 : 0;
        }
        for (std::size_t at = 0; at < length / 2; ++at)
            to[at] = static_cast<std::byte>(indices[at] | indices[at + length / 2] << 4);
    }
}

template <int Bits>
HWY_INLINE void load_levels(const std::byte* HWY_RESTRICT from, Levels& levels) {
    if constexpr (Bits == 8) {
        std::memcpy(levels.data(), from, length);
    } else {
        Indices indices;
        for (std::size_t at = 0; at < length / 2; ++at) {
            indices[at] = static_cast<std::uint8_t>(from[at]) & 15;
            indices[at + length / 2] = static_cast<std::uint8_t>(from[at]) >> 4;
        }
        levels.fill(0);
        for (std::uint8_t index = 0; index < 16; ++index) {
            const std::int8_t level = few_levels[index];
            for (std::size_t at = 0; at < length; ++at) levels[at] = indices[at] == index ? level : levels[at];
        }
    }
}

/// Calls `use(at, value)` for each element.
template <int Bits, class Use>
HWY_INLINE void for_each_value(const std::byte* code, Use use) {
    Unit unit = 0;
    std::memcpy(&unit, code, sizeof unit);
    Levels levels;
    load_levels<Bits>(code + sizeof unit, levels);
    for (std::size_t at = 0; at < length; ++at) use(at, static_cast<float>(levels[at]) * value_of(unit));
}

template <int Bits>
void encode(const float* values, float divisor, std::byte* code, float* errors) noexcept {
    const float factor = 1 / divisor;
    Quantizer::Block scaled;
    for (std::size_t at = 0; at < length; ++at) scaled[at] = values[at] * factor;
    const Unit unit = unit_for(scaled.data());
    const float inverse = 1 / value_of(unit);
    Levels integers;
    for (std::size_t at = 0; at < length; ++at)  // the sum has the nearest integer in its lowest bits
        integers[at] = static_cast<std::int8_t>(std::bit_cast<std::int32_t>(scaled[at] * inverse + 0x1.8p23F));
    std::memcpy(code, &unit, sizeof unit);
    store_levels<Bits>(integers, code + sizeof unit);

    if (errors == nullptr) return;
    if (unit == nan_unit) {
        std::fill_n(errors, length, 0.0F);
    } else {
        for_each_value<Bits>(code, [&](std::size_t at, float value) { errors[at] = (scaled[at] - value) * divisor; });
    }
}

/// Adding zero takes the sign from a zero, which would otherwise have the unit's.
template <int Bits>
void decode(const std::byte* code, float* values) noexcept {
    for_each_value<Bits>(code, [&](std::size_t at, float value) { values[at] = value + 0.0F; });
}

template <int Bits>
void add(const std::byte* code, float* sums) noexcept {
    for_each_value<Bits>(code, [&](std::size_t at, float value) { sums[at] += value; });
}

Quantizer::Loops loops_for(int bits) {
    if (bits == 8) return {encode<8>, decode<8>, add<8>};
    return {encode<4>, decode<4>, add<4>};
}

}  // namespace
}  // namespace tutti::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::detail {

HWY_EXPORT(loops_for);

Quantizer::Quantizer(int bits) noexcept
    : loops_(HWY_DYNAMIC_DISPATCH(loops_for)(bits)),
      code_bytes_(sizeof(std::uint16_t) + block_length * static_cast<std::size_t>(bits) / 8) {}

void Quantizer::encode(std::span<const float> values, float divisor, std::byte* code,
                       std::span<float> errors) const noexcept {
    if (values.size() == block_length)
        return loops_.encode(values.data(), divisor, code, errors.empty() ? nullptr : errors.data());
    Block padded{};
    Block padded_errors;
    std::ranges::copy(values, padded.begin());
    loops_.encode(padded.data(), divisor, code, padded_errors.data());
    std::copy_n(padded_errors.begin(), errors.size(), errors.begin());
}

void Quantizer::decode(const std::byte* code, std::span<float> values) const noexcept {
    if (values.size() == block_length) return loops_.decode(code, values.data());
    Block padded;
    loops_.decode(code, padded.data());
    std::copy_n(padded.begin(), values.size(), values.begin());
}

}  // namespace tutti::detail
#endif
