#include <tutti/half.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "collectives/kernels/reduction.hpp"
#include "unit/kernels/targets.hpp"

namespace tutti::detail {
namespace {

/// A half type's layout, from which the expected values are worked out by arithmetic.
template <class Half>
struct Format {
    static constexpr int fraction_bits = std::is_same_v<Half, float16> ? 10 : 7;
    static constexpr int bias = std::is_same_v<Half, float16> ? 15 : 127;
    static constexpr unsigned sign = 0x8000;
    static constexpr unsigned infinity = (2U * bias + 1) << fraction_bits;

    /// For `infinity`, the power of two that would come next: rounding overflows from half way to it.
    static double magnitude(unsigned bits) {
        const int exponent = static_cast<int>(bits >> fraction_bits);
        const unsigned fraction = bits % (1U << fraction_bits);
        if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
        return std::ldexp(fraction + (1U << fraction_bits), exponent - bias - fraction_bits);
    }

    static float widened(unsigned bits) { return std::bit_cast<Half>(static_cast<std::uint16_t>(bits)); }
    static unsigned rounded(float value) { return std::bit_cast<std::uint16_t>(Half(value)); }
};

constexpr float infinity = std::numeric_limits<float>::infinity();

TEST_CASE_TEMPLATE("every half value widens exactly, and comes back", Half, float16, bfloat16) {
    using F = Format<Half>;
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
        CAPTURE(bits);
        const float value = F::widened(bits);
        const unsigned magnitude = bits & ~F::sign;
        REQUIRE(std::signbit(value) == (bits >= F::sign));
        if (magnitude > F::infinity) {
            REQUIRE(std::isnan(value));
        } else {
            REQUIRE(std::abs(value) == (magnitude == F::infinity ? infinity : F::magnitude(magnitude)));
            REQUIRE(F::rounded(value) == bits);
        }
    }
}

TEST_CASE_TEMPLATE("a float rounds to the nearest half, and a tie to the even one", Half, float16, bfloat16) {
    using F = Format<Half>;
    for (unsigned below = 0; below < F::infinity; ++below) {  // From zero, through the subnormals, to overflow.
        CAPTURE(below);
        const auto tie = static_cast<float>((F::magnitude(below) + F::magnitude(below + 1)) / 2);
        REQUIRE(F::rounded(std::nextafter(tie, 0.0F)) == below);
        REQUIRE(F::rounded(tie) == below + below % 2);
        REQUIRE(F::rounded(-tie) == F::sign + below + below % 2);
        REQUIRE(F::rounded(std::nextafter(tie, infinity)) == below + 1);
    }
}

TEST_CASE_TEMPLATE("a float beyond a half's range becomes infinity or zero", Half, float16, bfloat16) {
    using F = Format<Half>;
    using Limits = std::numeric_limits<float>;
    CHECK(F::rounded(Limits::max()) == F::infinity);
    CHECK(F::rounded(-Limits::max()) == F::sign + F::infinity);
    CHECK(F::rounded(Limits::denorm_min()) == 0);
    CHECK(F::rounded(-Limits::denorm_min()) == F::sign);
}

TEST_CASE_TEMPLATE("NaN stays NaN as a half, wherever its payload is", Half, float16, bfloat16) {
    for (const std::uint32_t bits : {0x7f80'0001U, 0x7fa0'0000U, 0x7fc0'0000U, 0x7fff'ffffU, 0xff80'0001U, ~0U}) {
        CHECK(std::isnan(float{Half(std::bit_cast<float>(bits))}));
    }
}

TEST_CASE_TEMPLATE("the kernels round to a half exactly as its constructor does", Half, float16, bfloat16,
                   float8_e4m3fn, float8_e5m2) {
    // Every float whose last twelve bits are at or next to zero: that holds every tie and its neighbours.
    std::vector<float> floats;
    std::vector<Half> expected;
    for (std::uint32_t upper = 0; upper < 1U << 20; ++upper) {
        for (const std::uint32_t lower : {0x000U, 0x001U, 0xfffU}) {
            floats.push_back(std::bit_cast<float>(upper << 12 | lower));
            expected.emplace_back(floats.back());
        }
    }
    on_each_target([&] {
        std::vector<Half> halves(floats.size());
        Reduction(element_type_of<Half>, Op::sum, 1, 1, 1)
            .convert({reinterpret_cast<std::byte*>(halves.data()), Form::element},
                     {reinterpret_cast<const std::byte*>(floats.data()), Form::partial}, floats.size());
        CHECK(std::ranges::equal(std::as_bytes(std::span(halves)), std::as_bytes(std::span(expected))));
    });
}

TEST_CASE_TEMPLATE("the kernels widen every half exactly as its conversion does", Half, float16, bfloat16) {
    std::vector<std::uint16_t> halves;
    for (unsigned bits = 0; bits <= 0xffff; ++bits) halves.push_back(bits);
    on_each_target([&] {
        std::vector<float> floats(halves.size());
        Reduction(element_type_of<Half>, Op::sum, 1, 1, 1)
            .convert({reinterpret_cast<std::byte*>(floats.data()), Form::partial},
                     {reinterpret_cast<const std::byte*>(halves.data()), Form::element}, halves.size());
        for (const std::uint16_t bits : halves) {
            const float expected = Format<Half>::widened(bits);
            if (std::isnan(expected) && std::isnan(floats[bits])) continue;
            REQUIRE(std::bit_cast<std::uint32_t>(floats[bits]) == std::bit_cast<std::uint32_t>(expected));
        }
    });
}

}  // namespace
}  // namespace tutti::detail
