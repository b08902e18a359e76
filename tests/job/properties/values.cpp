#include "job/properties/values.hpp"

#include <complex>
#include <cstring>

namespace tutti::test {

namespace {

void store_real(std::byte* element, ElementType type, double value) {
    const auto store = [&](auto typed) { std::memcpy(element, &typed, sizeof typed); };
    const auto single = static_cast<float>(value);
    if (type == ElementType::float16) return store(float16(single));
    if (type == ElementType::bfloat16) return store(bfloat16(single));
    if (type == ElementType::float8_e4m3fn) return store(float8_e4m3fn(single));
    if (type == ElementType::float8_e5m2) return store(float8_e5m2(single));
    if (type == ElementType::float32) return store(single);
    store(value);
}

template <class Draw>
Bytes reals(ElementType type, std::size_t count, Draw draw) {
    const std::size_t step = size_of(type);
    Bytes bytes(count * step);
    for (std::size_t at = 0; at < bytes.size(); at += step) store_real(&bytes[at], type, draw());
    return bytes;
}

/// No product of these factors has a part that is zero, whose sign would depend on the order.
Bytes complex_factors(Random& random, ElementType part_type, std::size_t count) {
    std::complex<double> factor;
    bool is_imaginary = true;
    return reals(part_type, 2 * count, [&] {
        is_imaginary = !is_imaginary;
        if (!is_imaginary) factor = random.pick<std::complex<double>>({{2, 1}, {-2, -1}, {-1, 2}, {3, 2}, {2, -3}});
        return is_imaginary ? factor.imag() : factor.real();
    });
}

void compose(void* /*context*/, void* to, const void* left, const void* right, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
        Triple& result = static_cast<Triple*>(to)[index];
        const Triple& first = static_cast<const Triple*>(left)[index];
        const Triple& second = static_cast<const Triple*>(right)[index];
        result = {};  // which would spoil an operand that overlapped it
        result[0] = first[0] * second[0];
        result[1] = first[1] * second[0] + second[1];
        result[2] = first[2] + second[2];
    }
}

}  // namespace

const ArrayCombine compose_triples{compose};

Bytes exact_values(Random& random, ElementType type, Op op, std::size_t count) {
    if (detail::is_complex(type)) {
        const ElementType part = type == ElementType::complex64 ? ElementType::float32 : ElementType::float64;
        return op == Op::product ? complex_factors(random, part, count) : exact_values(random, part, op, 2 * count);
    }
    if (is_real(type) && op == Op::product) return reals(type, count, [&] { return random.below(15) - 7; });
    if (detail::is_float8(type)) return reals(type, count, [&] { return (random.below(1 << 12) - (1 << 11)) / 64.0; });
    if (is_real(type)) return reals(type, count, [&] { return (random.below(1 << 16) - (1 << 15)) / 64.0; });

    const std::uint64_t mask = type == ElementType::boolean ? 0x0101'0101'0101'0101U : ~std::uint64_t{0};
    Bytes bytes(count * element_size(type) + sizeof mask);
    for (std::size_t at = 0; at + sizeof mask <= bytes.size(); at += sizeof mask) {
        const std::uint64_t word = random.bits() & mask;
        std::memcpy(&bytes[at], &word, sizeof word);
    }
    bytes.resize(count * element_size(type));
    return bytes;
}

Bytes inexact_values(Random& random, ElementType type, std::size_t count) {
    return reals(type, count, [&] {
        const auto bits = static_cast<std::int64_t>(random.bits());
        return static_cast<double>(bits) * 0x1p-60 / (1 << (bits & 7));
    });
}

}  // namespace tutti::test
