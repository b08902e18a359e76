// The kernels of src/device/kernels.h, compiled for the host.
#include <tutti/element.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "device/kernels.h"
#include "support/floating.hpp"

namespace tutti::test {
namespace {

namespace code = detail::gpu::code;

template <class T>
constexpr code::Word type_code = std::is_same_v<T, float16>    ? code::type_float16
                                 : std::is_same_v<T, bfloat16> ? code::type_bfloat16
                                 : std::is_same_v<T, float>    ? code::type_float32
                                                               : code::type_float64;

template <class T>
code::Byte* bytes_at(std::vector<T>& values) {
    return reinterpret_cast<code::Byte*>(values.data());
}

/// Runs more threads than are asked for, as a device does.
void run_threads(std::size_t threads, auto kernel, auto... arguments) {
    for (code::running_thread = 0; code::running_thread < threads + 300; ++code::running_thread) kernel(arguments...);
}

template <class T>
bool have_same_bits(const std::vector<T>& one, const std::vector<T>& other) {
    return std::ranges::equal(std::as_bytes(std::span(one)), std::as_bytes(std::span(other)));
}

template <class T>
bool is_flagged(std::vector<T> values, std::size_t count) {
    std::vector<code::Word> flags(2);
    run_threads(count, code::flag_non_finite, bytes_at(flags), sizeof(code::Word), bytes_at(values), 0, type_code<T>,
                count);
    return flags == std::vector<code::Word>{0, 1};
}

}  // namespace

TEST_CASE("kernels widen every number of both half types as half.hpp does") {
    int wrong = 0;
    for (unsigned count = 0; count <= 0xffff; ++count) {
        const auto bits = static_cast<code::HalfBits>(count);
        const auto loaded = [&](code::Word type) {
            return std::bit_cast<code::Bits>(code::load_float(reinterpret_cast<const code::Byte*>(&bits), type, 0));
        };
        wrong += loaded(code::type_float16) != std::bit_cast<code::Bits>(float{std::bit_cast<float16>(bits)});
        wrong += loaded(code::type_bfloat16) != std::bit_cast<code::Bits>(float{std::bit_cast<bfloat16>(bits)});
    }
    CHECK(wrong == 0);
}

TEST_CASE("kernels round to both half types as half.hpp does, at every tie and on either side of it") {
    int wrong = 0;
    for (code::Bits upper = 0; upper < 1U << 20; ++upper) {  // every tie is a multiple of 2^12
        for (const code::Bits lower : {0U, 1U, 0xfffU}) {
            const auto value = std::bit_cast<float>(upper << 12 | lower);
            wrong += code::round_to_float16(value) != std::bit_cast<code::HalfBits>(float16(value));
            wrong += code::round_to_bfloat16(value) != std::bit_cast<code::HalfBits>(bfloat16(value));
        }
    }
    CHECK(wrong == 0);
}

TEST_CASE("kernels scale from each type to each with the host's bits, and touch no element beyond their range") {
    constexpr std::size_t count = 1000;
    for_each_floating_type([]<class To>(To) {
        for_each_floating_type([]<class From>(From) {
            for (const double factor : {1.0, 1.0 / 3, -700.0}) {
                CAPTURE(name_of(element_type_of<To>));
                CAPTURE(name_of(element_type_of<From>));
                std::vector<From> from = scattered_numbers<From>(count + 9, 1);
                std::vector<To> to = scattered_numbers<To>(count + 9, 2);
                std::vector<To> expected = to;
                for (std::size_t index = 0; index < count; ++index)
                    expected[index + 3] = scaled_to<To>(from[index + 5], factor);

                const bool is_wide = sizeof(To) == 8 || sizeof(From) == 8;
                const code::Word bits =
                    is_wide ? std::bit_cast<code::Word>(factor) : std::bit_cast<code::Bits>(static_cast<float>(factor));
                run_threads(count, is_wide ? code::scale_doubles : code::scale_floats, bytes_at(to), 3 * sizeof(To),
                            bytes_at(from), 5 * sizeof(From), type_code<To>, type_code<From>, count, bits, 0);
                CHECK(have_same_bits(to, expected));
            }
        });
    });
}

TEST_CASE("kernels add each type to each with the host's bits") {
    constexpr std::size_t count = 1000;
    for_each_floating_type([]<class To>(To) {
        for_each_floating_type([]<class From>(From) {
            std::vector<From> from = scattered_numbers<From>(count + 1, 1);
            std::vector<To> to = scattered_numbers<To>(count + 1, 2);
            std::vector<To> expected = to;
            for (std::size_t index = 0; index < count; ++index) expected[index] = added_to(to[index], from[index]);

            const bool is_wide = sizeof(To) == 8 || sizeof(From) == 8;
            const code::Word one = is_wide ? std::bit_cast<code::Word>(1.0) : std::bit_cast<code::Bits>(1.0F);
            run_threads(count, is_wide ? code::scale_doubles : code::scale_floats, bytes_at(to), 0, bytes_at(from), 0,
                        type_code<To>, type_code<From>, count, one, 1);
            CHECK(have_same_bits(to, expected));
        });
    });
}

TEST_CASE("kernels flag an infinity or a NaN within their range, and no large number") {
    for_each_floating_type([]<class T>(T) {
        std::vector<T> values = scattered_numbers<T>(100, 3);
        values[0] = scaled_to<T>(sizeof(T) == 8 ? std::numeric_limits<double>::max() : 65504.0, 1);
        CHECK(!is_flagged(values, 100));
        for (const double bad : {HUGE_VAL, -HUGE_VAL, std::nan("")}) {
            values[99] = scaled_to<T>(bad, 1);
            CHECK(is_flagged(values, 100));
            CHECK(!is_flagged(values, 99));
        }
    });
}

TEST_CASE("kernels give each piece's sum of squares, to the precision of float64") {
    constexpr std::size_t length = code::piece_length;
    for_each_floating_type([]<class T>(T) {
        for (const std::size_t count : {std::size_t{1}, std::size_t{257}, length, length + 300}) {
            CAPTURE(count);
            const std::size_t pieces = (count + length - 1) / length;
            std::vector<T> values = scattered_numbers<T>(count + 2, 4);
            std::vector<double> lanes(pieces * code::lane_count + 1, -1);
            std::vector<double> sums(pieces + 1, -1);
            run_threads(pieces * code::lane_count, code::square_lanes, bytes_at(lanes), 0, bytes_at(values), sizeof(T),
                        type_code<T>, count);
            run_threads(pieces, code::add_lanes, bytes_at(sums), 0, bytes_at(lanes), 0, pieces);

            std::vector<long double> expected(pieces);
            for (std::size_t index = 0; index < count; ++index)
                expected[index / length] += std::pow(static_cast<long double>(values[index + 1]), 2);
            for (std::size_t piece = 0; piece < pieces; ++piece)
                CHECK(std::abs(sums[piece] - expected[piece]) <= 1e-14 * expected[piece]);
            CHECK(lanes.back() == -1);
            CHECK(sums.back() == -1);
        }
    });
}

}  // namespace tutti::test
