// The promises about arithmetic, on values that can be checked by hand.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <set>

#include "collectives/kernels/kernels.hpp"
#include "collectives/kernels/reduction.hpp"
#include "unit/kernels/targets.hpp"

namespace tutti::detail {
namespace {

/// The result for members that have one value each.
template <class T>
T reduced(std::initializer_list<T> values, ReductionOptions options = {}) {
    const int members = static_cast<int>(values.size());
    const Reduction reduction(element_type_of<T>, options.op, options.prescale, options.postscale, members);
    const auto input = [&](int member) {
        return Operand{reinterpret_cast<const std::byte*>(values.begin() + member), Form::element};
    };
    std::array<std::byte, 16> bytes{};
    const Operand partial{bytes.data(), Form::partial};
    reduction.convert({bytes.data(), Form::partial}, input(0), 1);
    for (int member = 1; member < members; ++member)
        reduction.combine({bytes.data(), Form::partial}, partial, input(member), 1);
    T result{};
    reduction.convert({reinterpret_cast<std::byte*>(&result), Form::element}, partial, 1);
    return result;
}

TEST_CASE("half types accumulate in float and round once") {
    CHECK(float{reduced({float16(2048), float16(1), float16(1)})} == 2050);
    CHECK(float{reduced({bfloat16(256), bfloat16(1), bfloat16(1)})} == 258);
    CHECK(float{reduced({float16(60000), float16(60000)}, {.op = Op::average})} == 60000);
}

TEST_CASE("integer sums and products wrap") {
    CHECK(reduced<std::int8_t>({127, 1}) == -128);
    CHECK(reduced<std::uint64_t>({UINT64_MAX, 2}) == 1);
    CHECK(reduced<std::uint8_t>({16, 17}, {.op = Op::product}) == 16);
}

TEST_CASE("an integer average does not overflow, and truncates toward zero") {
    CHECK(reduced<std::uint64_t>({UINT64_MAX, UINT64_MAX, UINT64_MAX}, {.op = Op::average}) == UINT64_MAX);
    CHECK(reduced<std::int64_t>({INT64_MIN, INT64_MIN}, {.op = Op::average}) == INT64_MIN);
    CHECK(reduced<std::int8_t>({127, 127, 126}, {.op = Op::average}) == 126);
    CHECK(reduced({-3, -4}, {.op = Op::average}) == -3);
}

TEST_CASE("each scale of an integer truncates and clamps") {
    CHECK(reduced({3, -5}, {.prescale = 0.5}) == -1);
    CHECK(reduced<std::int8_t>({100}, {.prescale = 2}) == 127);
    CHECK(reduced<std::uint8_t>({1, 2}, {.postscale = -1}) == 0);
    CHECK(reduced<std::int64_t>({-1}, {.postscale = 1e300}) == INT64_MIN);
    CHECK(reduced<std::int64_t>({INT64_MAX}, {.postscale = -1}) == -INT64_MAX);
}

TEST_CASE("NaN wins min and max, and -0 is below +0, on either side") {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    for (const Op op : {Op::min, Op::max}) {
        CHECK(std::isnan(reduced({nan, 1.0F}, {.op = op})));
        CHECK(std::isnan(reduced({1.0F, nan}, {.op = op})));
        CHECK(std::signbit(reduced({0.0, -0.0}, {.op = op})) == (op == Op::min));
        CHECK(std::signbit(reduced({-0.0, 0.0}, {.op = op})) == (op == Op::min));
    }
}

TEST_CASE("what makes no sense is refused") {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    CHECK(Reduction::refusal(ElementType::opaque, Op::sum, 1, 1));
    CHECK(Reduction::refusal(static_cast<ElementType>(200), Op::sum, 1, 1));
    CHECK(Reduction::refusal(ElementType::int32, static_cast<Op>(200), 1, 1));
    CHECK(Reduction::refusal(ElementType::float32, Op::adasum, 1, 1));
    CHECK(Reduction::refusal(ElementType::boolean, Op::average, 1, 1));
    CHECK(Reduction::refusal(ElementType::boolean, Op::sum, 2, 1));
    CHECK(Reduction::refusal(ElementType::float16, Op::bit_and, 1, 1));
    CHECK(Reduction::refusal(ElementType::float64, Op::bit_xor, 1, 1));
    CHECK(Reduction::refusal(ElementType::int32, Op::bit_or, 1, 2));
    CHECK(Reduction::refusal(ElementType::int32, Op::sum, infinity, 1));
    CHECK(Reduction::refusal(ElementType::float64, Op::sum, 1, std::nan("")));
    CHECK(Reduction::refusal(ElementType::float32, Op::sum, 1e300, 1));
    CHECK_FALSE(Reduction::refusal(ElementType::float64, Op::sum, 1e300, 0));
}

TEST_CASE("integers have eight ops, bool has seven, floating types have five and complex types three") {
    for (int type = 0; type < static_cast<int>(ElementType::opaque); ++type) {
        const auto element_type = static_cast<ElementType>(type);
        int accepted = 0;
        for (int op = 0; op <= static_cast<int>(Op::adasum); ++op) {
            if (!Reduction::refusal(element_type, static_cast<Op>(op), 1, 1)) ++accepted;
        }
        const int expected =
            element_type <= ElementType::uint64 ? 8 : 5 - 2 * static_cast<int>(is_complex(element_type));
        CHECK(accepted == (element_type == ElementType::boolean ? 7 : expected));
    }
}

TEST_CASE("each target has kernels of its own") {
    std::set<const Kernels*> seen;
    on_each_target([&] { CHECK(seen.insert(&find_kernels(ElementType::float32, Op::sum)).second); });
}

}  // namespace
}  // namespace tutti::detail
