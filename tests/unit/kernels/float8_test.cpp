#include <tutti/float8.hpp>

#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <type_traits>

#include "collectives/kernels/reduction.hpp"
#include "unit/kernels/targets.hpp"

namespace tutti::detail::float8_test {
namespace {

/// An 8-bit type's layout, from which the expected values are worked out by arithmetic.
template <class Float8>
struct Layout {
    static constexpr bool has_infinity = std::is_same_v<Float8, float8_e5m2>;
    static constexpr int fraction_bits = has_infinity ? 2 : 3;
    static constexpr int bias = has_infinity ? 15 : 7;
    static constexpr unsigned overflow = has_infinity ? 0x7c : 0x7f;  ///< The first code that is no finite number.

    /// For `overflow`, the number that would come next.
    static float magnitude(unsigned code) {
        const int exponent = static_cast<int>(code >> fraction_bits);
        const unsigned fraction = code % (1U << fraction_bits) + (exponent > 0 ? 1U << fraction_bits : 0);
        return std::ldexp(static_cast<float>(fraction), (exponent > 0 ? exponent : 1) - bias - fraction_bits);
    }

    static float widened(unsigned code) { return std::bit_cast<Float8>(static_cast<std::uint8_t>(code)); }
    static unsigned rounded(float value) { return std::bit_cast<std::uint8_t>(Float8(value)); }
};

using Limits = std::numeric_limits<float>;

TEST_CASE_TEMPLATE("every finite 8-bit value widens exactly, and comes back", Float8, float8_e4m3fn, float8_e5m2) {
    using L = Layout<Float8>;
    for (unsigned code = 0; code < L::overflow; ++code) {
        CAPTURE(code);
        REQUIRE(L::widened(code) == L::magnitude(code));
        REQUIRE(L::widened(code | 0x80) == -L::magnitude(code));
        REQUIRE(L::rounded(L::widened(code)) == code);
        REQUIRE(L::rounded(L::widened(code | 0x80)) == (code | 0x80));
    }
}

TEST_CASE_TEMPLATE("a float rounds to the nearest 8-bit value, and a tie to the even one", Float8, float8_e4m3fn,
                   float8_e5m2) {
    using L = Layout<Float8>;
    for (unsigned code = 0; code < L::overflow; ++code) {
        CAPTURE(code);
        const float tie = (L::magnitude(code) + L::magnitude(code + 1)) / 2;
        REQUIRE(L::rounded(std::nextafter(tie, 0.0F)) == code);
        REQUIRE(L::rounded(tie) == code + code % 2);
        REQUIRE(L::rounded(std::nextafter(tie, Limits::infinity())) == code + 1);
    }
    CHECK(L::rounded(Limits::denorm_min()) == 0);
    CHECK(L::rounded(Limits::max()) == L::overflow);
    CHECK(L::rounded(-Limits::infinity()) == (L::overflow | 0x80));
    CHECK(std::isnan(L::widened(L::rounded(Limits::quiet_NaN()))));
}

TEST_CASE_TEMPLATE("the kernels widen every 8-bit value as its conversion does", Float8, float8_e4m3fn, float8_e5m2) {
    std::array<std::uint8_t, 256> codes{};
    std::iota(codes.begin(), codes.end(), 0);
    on_each_target([&] {
        std::array<std::uint32_t, 256> floats{};
        Reduction(element_type_of<Float8>, Op::sum, 1, 1, 1)
            .convert({reinterpret_cast<std::byte*>(floats.data()), Form::partial},
                     {reinterpret_cast<const std::byte*>(codes.data()), Form::element}, codes.size());
        for (const std::uint8_t code : codes)
            REQUIRE(floats[code] == std::bit_cast<std::uint32_t>(Layout<Float8>::widened(code)));
    });
}

TEST_CASE("e4m3fn ends at 448 and overflows to NaN, and e5m2 ends at 57,344 and overflows to infinity") {
    CHECK(Layout<float8_e4m3fn>::widened(0x7e) == 448);
    CHECK(std::isnan(static_cast<float>(float8_e4m3fn(465))));
    CHECK(Layout<float8_e5m2>::widened(0x7b) == 57'344);
    CHECK(static_cast<float>(float8_e5m2(61'440)) == Limits::infinity());
    CHECK(std::isnan(Layout<float8_e5m2>::widened(0x7d)));
}

}  // namespace
}  // namespace tutti::detail::float8_test
