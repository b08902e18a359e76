#include "collectives/kernels/identity.hpp"

#include <array>
#include <cstdint>
#include <limits>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {

namespace {

template <class T>
T integer_identity(Op op) noexcept {
    if (op == Op::min) return std::numeric_limits<T>::max();
    if (op == Op::max) return std::numeric_limits<T>::min();
    return static_cast<T>(op == Op::bit_and ? -1 : static_cast<int>(op == Op::product));
}

float real_identity(Op op, float greatest = std::numeric_limits<float>::infinity()) noexcept {
    if (op == Op::min) return greatest;
    if (op == Op::max) return -greatest;
    return op == Op::product ? 1 : 0;
}

}  // namespace

void fill_with_identity(std::byte* to, std::size_t count, ElementType type, Op op) noexcept {
    const auto fill = [&](auto value) {
        for (std::size_t index = 0; index < count; ++index) store_value(value, to, index);
    };
    switch (type) {
    case ElementType::int8: return fill(integer_identity<std::int8_t>(op));
    case ElementType::uint8: return fill(integer_identity<std::uint8_t>(op));
    case ElementType::int16: return fill(integer_identity<std::int16_t>(op));
    case ElementType::uint16: return fill(integer_identity<std::uint16_t>(op));
    case ElementType::int32: return fill(integer_identity<std::int32_t>(op));
    case ElementType::uint32: return fill(integer_identity<std::uint32_t>(op));
    case ElementType::int64: return fill(integer_identity<std::int64_t>(op));
    case ElementType::uint64: return fill(integer_identity<std::uint64_t>(op));
    case ElementType::boolean: return fill(integer_identity<bool>(op));
    case ElementType::float16: return fill(float16(real_identity(op)));
    case ElementType::bfloat16: return fill(bfloat16(real_identity(op)));
    case ElementType::float32: return fill(real_identity(op));
    case ElementType::float64: return fill(double{real_identity(op)});
    case ElementType::float8_e4m3fn: return fill(float8_e4m3fn(real_identity(op, 448)));  // it has no infinity
    case ElementType::float8_e5m2: return fill(float8_e5m2(real_identity(op)));
    case ElementType::complex64: return fill(std::array<float, 2>{real_identity(op), 0});
    case ElementType::complex128: return fill(std::array<double, 2>{real_identity(op), 0});
    case ElementType::opaque: break;
    }
}

}  // namespace tutti::detail
