#include "job/properties/values.hpp"

#include <cstring>

namespace tutti::test {

namespace {

void store_real(std::byte* element, ElementType type, double value) {
    const auto store = [&](auto typed) { std::memcpy(element, &typed, sizeof typed); };
    const auto single = static_cast<float>(value);
    if (type == ElementType::float16) return store(float16(single));
    if (type == ElementType::bfloat16) return store(bfloat16(single));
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

}  // namespace

Bytes exact_values(Random& random, ElementType type, Op op, std::size_t count) {
    if (is_real(type) && op == Op::product) return reals(type, count, [&] { return random.below(15) - 7; });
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
