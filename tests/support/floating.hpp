// What the arithmetic on devices is compared with.
#pragma once

#include <tutti/half.hpp>

#include <cmath>
#include <cstddef>
#include <random>
#include <type_traits>
#include <vector>

namespace tutti::test {

/// Calls `visit` with a value of each floating type that a gradient can have.
template <class Visit>
void for_each_floating_type(Visit visit) {
    visit(float16());
    visit(bfloat16());
    visit(0.0F);
    visit(0.0);
}

/// `value` times `factor` as the host computes it: in `float` unless a type is `double`, and rounded by half.hpp.
template <class To, class From>
To scaled_to(From value, double factor) {
    using Wide = std::conditional_t<sizeof(To) == 8 || sizeof(From) == 8, double, float>;
    using Narrow = std::conditional_t<sizeof(To) == 8, double, float>;
    return static_cast<To>(static_cast<Narrow>(static_cast<Wide>(value) * static_cast<Wide>(factor)));
}

/// `to` plus `value`, likewise.
template <class To, class From>
To added_to(To to, From value) {
    using Wide = std::conditional_t<sizeof(To) == 8 || sizeof(From) == 8, double, float>;
    return scaled_to<To>(static_cast<Wide>(to) + static_cast<Wide>(value), 1);
}

/// Finite numbers of both signs, whose sizes span the range of `float16`, with its subnormal numbers.
template <class T>
std::vector<T> scattered_numbers(std::size_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> fraction(-1, 1);
    std::vector<T> numbers;
    while (numbers.size() < count) {
        const int exponent = static_cast<int>(random() % 41) - 25;
        numbers.push_back(scaled_to<T>(std::ldexp(fraction(random), exponent), 1));
    }
    return numbers;
}

}  // namespace tutti::test
