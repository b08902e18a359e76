// Random elements of any type.
#pragma once

#include <tutti/combine.hpp>
#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include "job/properties/contents.hpp"
#include "job/properties/random.hpp"

namespace tutti::test {

/// Stands for `ElementType::opaque`. Its size divides no frame, chunk or segment.
using Triple = std::array<std::uint32_t, 3>;

constexpr std::size_t element_size(ElementType type) {
    return type == ElementType::opaque ? sizeof(Triple) : size_of(type);
}

constexpr bool is_real(ElementType type) { return type >= ElementType::float16 && type <= ElementType::float8_e5m2; }

/// Takes the first two words of a `Triple` for a function a x + b, and composes them. That is not commutative.
extern const ArrayCombine compose_triples;

/// Elements that `op` reduces to the same bits in any order, on up to 8 ranks. Integers take their whole range, and
/// sums of half types are exact in `float` but not in their own type.
Bytes exact_values(Random& random, ElementType type, Op op, std::size_t count);

/// Real numbers of many magnitudes, whose sums and products depend on the order.
Bytes inexact_values(Random& random, ElementType type, std::size_t count);

}  // namespace tutti::test
