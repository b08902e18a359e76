// Highway compiles this file once for each target, by including it again.
#include "collectives/kernels/kernels.hpp"

#include <array>
#include <functional>
#include <limits>
#include <type_traits>

#include "collectives/kernels/complex_product.hpp"
#include "collectives/kernels/integer_loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collectives/kernels/kernels.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulation of float16 neither rounds to nearest even nor knows infinity and NaN. So the portable targets go
// one value at a time, through the conversions of half.hpp, and leave vectors to the compiler.
constexpr bool has_vectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

/// Calls `body(tag, index)` for runs of lanes that cover `count` values and touch nothing beyond them.
template <class Lane, class Body>
HWY_INLINE void for_each_vector(std::size_t count, Body body) {
    std::size_t index = 0;
    if constexpr (has_vectors) {
        constexpr hn::ScalableTag<Lane> wide;
        constexpr hn::CappedTag<Lane, 16 / sizeof(Lane)> narrow;
        const std::size_t lanes = hn::Lanes(wide);
        for (; count - index >= 4 * lanes; index += 4 * lanes) {
            body(wide, index);
            body(wide, index + lanes);
            body(wide, index + 2 * lanes);
            body(wide, index + 3 * lanes);
        }
        for (; count - index >= hn::Lanes(narrow); index += hn::Lanes(narrow)) body(narrow, index);
    }
    for (; index < count; ++index) body(hn::CappedTag<Lane, 1>(), index);
}

/// The conversions of float8.hpp, on vectors of `float` and on as many codes.
template <class Float8, class Tag>
struct Float8Lanes {
    static constexpr bool has_infinity = std::is_same_v<Float8, float8_e5m2>;
    static constexpr int overflow = has_infinity ? 0x7c : 0x7f;  ///< The first code that is no finite number.
    static constexpr int infinity = 0x7f80'0000;

    using Format = Float8Format<has_infinity ? 2 : 3>;
    using Words = hn::RebindToSigned<Tag>;
    using Codes = hn::Rebind<std::uint8_t, Tag>;

    static HWY_INLINE auto word(std::uint32_t value) { return hn::Set(Words(), static_cast<std::int32_t>(value)); }
    static HWY_INLINE auto real(hn::Vec<Words> bits) { return hn::BitCast(Tag(), bits); }

    static HWY_INLINE hn::Vec<Tag> widen(hn::Vec<Codes> codes) {
        const auto all = hn::PromoteTo(Words(), codes);
        const auto code = hn::And(all, word(0x7f));
        const auto base = word(Format::subnormal_base);
        const auto subnormal = hn::BitCast(Words(), hn::Sub(real(hn::Add(base, code)), real(base)));
        const auto normal = hn::Add(hn::ShiftLeft<Format::dropped_bits>(code), word(Format::rebias));
        auto bits = hn::IfThenElse(hn::Lt(code, word(1U << (23 - Format::dropped_bits))), subnormal, normal);
        bits = hn::IfThenElse(hn::Lt(code, word(overflow)), bits, word(0x7fc0'0000));
        if constexpr (has_infinity) bits = hn::IfThenElse(hn::Eq(code, word(overflow)), word(infinity), bits);
        return real(hn::Or(bits, hn::ShiftLeft<24>(hn::Xor(all, code))));
    }

    static HWY_INLINE hn::Vec<Codes> round(hn::Vec<Tag> value) {
        const auto all = hn::BitCast(Words(), value);
        const auto magnitude = hn::And(all, word(0x7fff'ffff));
        const auto base = word(Format::subnormal_base);
        const auto subnormal = hn::Sub(hn::BitCast(Words(), hn::Add(real(magnitude), real(base))), base);
        const auto odd = hn::And(hn::ShiftRight<Format::dropped_bits>(magnitude), word(1));
        const auto shift = word(Format::rebias + 1 - (1U << (Format::dropped_bits - 1)));
        const auto normal = hn::ShiftRight<Format::dropped_bits>(hn::Add(hn::Sub(magnitude, shift), odd));
        auto code = hn::IfThenElse(hn::Lt(magnitude, word(Format::rebias + (1U << 23))), subnormal, normal);
        code = hn::IfThenElse(hn::Gt(magnitude, word(infinity)), word(0x7f), hn::Min(code, word(overflow)));
        return hn::DemoteTo(Codes(), hn::Or(code, hn::And(hn::ShiftRight<24>(all), word(0x80))));
    }
};

/// Reads values of type `Stored` into lanes, which are `float` for the half and 8-bit types.
template <class Stored, class Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::byte* values, std::size_t index) {
    if constexpr (hn::MaxLanes(Tag()) == 1) {
        return hn::Set(tag, load_value<Stored>(values, index));
    } else if constexpr (std::is_same_v<Stored, hn::TFromD<Tag>>) {
        return hn::LoadU(tag, reinterpret_cast<const Stored*>(values) + index);
    } else if constexpr (sizeof(Stored) == 1) {
        const auto* const codes = reinterpret_cast<const std::uint8_t*>(values) + index;
        return Float8Lanes<Stored, Tag>::widen(hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), codes));
    } else {
        using Half = std::conditional_t<std::is_same_v<Stored, float16>, hwy::float16_t, hwy::bfloat16_t>;
        return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Half, Tag>(), reinterpret_cast<const Half*>(values) + index));
    }
}

/// The bits of the nearest `bfloat16`, with ties to even. Highway's own conversion truncates.
template <class Tag>
HWY_INLINE auto round_to_bfloat16(Tag /*tag*/, hn::Vec<Tag> value) {
    const hn::RebindToUnsigned<Tag> words;
    const auto bits = hn::BitCast(words, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7fff)));
    const auto quiet = hn::Or(bits, hn::Set(words, 0x40'0000));
    const auto upper = hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), quiet, rounded));
    return hn::TruncateTo(hn::Rebind<std::uint16_t, Tag>(), upper);
}

template <class Stored, class Tag>
HWY_INLINE void store(hn::Vec<Tag> value, Tag tag, std::byte* values, std::size_t index) {
    if constexpr (hn::MaxLanes(Tag()) == 1) {
        store_value(Stored(hn::GetLane(value)), values, index);
    } else if constexpr (std::is_same_v<Stored, float16>) {
        const hn::Rebind<hwy::float16_t, Tag> halves;
        hn::StoreU(hn::DemoteTo(halves, value), halves, reinterpret_cast<hwy::float16_t*>(values) + index);
    } else if constexpr (std::is_same_v<Stored, bfloat16>) {
        const hn::Rebind<std::uint16_t, Tag> halves;
        hn::StoreU(round_to_bfloat16(tag, value), halves, reinterpret_cast<std::uint16_t*>(values) + index);
    } else if constexpr (is_float8(element_type_of<Stored>)) {
        auto* const codes = reinterpret_cast<std::uint8_t*>(values) + index;
        hn::StoreU(Float8Lanes<Stored, Tag>::round(value), hn::Rebind<std::uint8_t, Tag>(), codes);
    } else {
        hn::StoreU(value, tag, reinterpret_cast<Stored*>(values) + index);
    }
}

template <Op Operation, class Vector>
HWY_INLINE Vector apply_to_integers(Vector left, Vector right) {
    if constexpr (Operation == Op::sum) return hn::Add(left, right);
    if constexpr (Operation == Op::product) return hn::Mul(left, right);
    if constexpr (Operation == Op::min) return hn::Min(left, right);
    if constexpr (Operation == Op::max) return hn::Max(left, right);
    if constexpr (Operation == Op::bit_and) return hn::And(left, right);
    if constexpr (Operation == Op::bit_or) return hn::Or(left, right);
    if constexpr (Operation == Op::bit_xor) return hn::Xor(left, right);
}

// Every NaN comes out as the same one. The hardware passes on the payload of whichever operand is first, and the
// compiler may swap them in one loop and not in another.
template <Op Operation, class Tag, class Vector>
HWY_INLINE Vector apply_to_floats(Tag tag, Vector left, Vector right) {
    const Vector nan = hn::Set(tag, std::numeric_limits<hn::TFromD<Tag>>::quiet_NaN());
    if constexpr (Operation == Op::sum || Operation == Op::product) {
        const Vector result = Operation == Op::sum ? hn::Add(left, right) : hn::Mul(left, right);
        return hn::IfThenElse(hn::Eq(result, result), result, nan);
    } else {
        // Equal values differ at most in the sign of zero, which puts -0 below +0.
        constexpr bool is_min = Operation == Op::min;
        const Vector tie = is_min ? hn::Or(left, right) : hn::And(left, right);
        Vector result = hn::IfThenElse(hn::Eq(left, right), tie, nan);
        result = hn::IfThenElse(hn::Lt(left, right), is_min ? left : right, result);
        return hn::IfThenElse(hn::Lt(right, left), is_min ? right : left, result);
    }
}

template <class T, Op Operation>
void combine(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept {
    for_each_vector<T>(count, [=](auto tag, std::size_t index) HWY_ATTR {
        const auto first = load<T>(tag, left, index);
        const auto second = load<T>(tag, right, index);
        if constexpr (std::is_integral_v<T>) {
            store<T>(apply_to_integers<Operation>(first, second), tag, to, index);
        } else {
            store<T>(apply_to_floats<Operation>(tag, first, second), tag, to, index);
        }
    });
}

template <class T, class Partial>
void widen_floats(std::byte* to, const std::byte* from, std::size_t count, double prescale) noexcept {
    const auto scale = static_cast<Partial>(prescale);
    for_each_vector<Partial>(count, [=](auto tag, std::size_t index) HWY_ATTR {
        store<Partial>(hn::Mul(load<T>(tag, from, index), hn::Set(tag, scale)), tag, to, index);
    });
}

template <class T, class Partial>
void finish_floats(std::byte* to, const std::byte* from, std::size_t count, int divisor, double postscale) noexcept {
    const auto scale = static_cast<Partial>(postscale);
    for_each_vector<Partial>(count, [=](auto tag, std::size_t index) HWY_ATTR {
        auto value = load<Partial>(tag, from, index);
        if (divisor != 1) value = hn::Div(value, hn::Set(tag, static_cast<Partial>(divisor)));
        store<T>(hn::Mul(value, hn::Set(tag, scale)), tag, to, index);
    });
}

using CombineLoop = decltype(Kernels::combine);

template <class T, class Partial = T>
constexpr Kernels integer_kernels(CombineLoop loop) {
    return {widen_integers<T, Partial>, loop, finish_integers<T, Partial>, sizeof(T), sizeof(Partial)};
}

/// The partial sum has room for 2^31 members.
template <class T>
constexpr Kernels integer_average() {
    if constexpr (sizeof(T) == 8) return integer_kernels<T, Int128>(combine_integers<Int128, std::plus<>>);
    return integer_kernels<T, std::int64_t>(combine<std::uint64_t, Op::sum>);
}

/// Highway does not multiply bytes.
template <class Unsigned>
constexpr CombineLoop integer_product = combine<Unsigned, Op::product>;
template <>
constexpr CombineLoop integer_product<std::uint8_t> = combine_integers<std::uint8_t, std::multiplies<>>;

// Sums and products wrap, so signed types can share the loops of unsigned ones.
template <class T, class Unsigned = std::make_unsigned_t<T>>
constexpr Kernels for_integers(Op op) {
    switch (op) {
    case Op::sum: return integer_kernels<T>(combine<Unsigned, Op::sum>);
    case Op::average: return integer_average<T>();
    case Op::product: return integer_kernels<T>(integer_product<Unsigned>);
    case Op::min: return integer_kernels<T>(combine<T, Op::min>);
    case Op::max: return integer_kernels<T>(combine<T, Op::max>);
    case Op::bit_and: return integer_kernels<T>(combine<Unsigned, Op::bit_and>);
    case Op::bit_or: return integer_kernels<T>(combine<Unsigned, Op::bit_or>);
    case Op::bit_xor: return integer_kernels<T>(combine<Unsigned, Op::bit_xor>);
    case Op::adasum: break;
    }
    return {};
}

constexpr Kernels for_booleans(Op op) {
    if (op == Op::sum || op == Op::max) return for_integers<std::uint8_t>(Op::bit_or);
    if (op == Op::product || op == Op::min) return for_integers<std::uint8_t>(Op::bit_and);
    return for_integers<std::uint8_t>(op);
}

template <class T, class Partial>
constexpr Kernels for_floats(Op op) {
    CombineLoop loop = nullptr;
    if (op == Op::sum || op == Op::average) loop = combine<Partial, Op::sum>;
    if (op == Op::product) loop = combine<Partial, Op::product>;
    if (op == Op::min) loop = combine<Partial, Op::min>;
    if (op == Op::max) loop = combine<Partial, Op::max>;
    return {widen_floats<T, Partial>, loop, finish_floats<T, Partial>, sizeof(T), sizeof(Partial)};
}

// To all but a product, a complex number is two real ones.

template <class Real>
void widen_complex(std::byte* to, const std::byte* from, std::size_t count, double prescale) noexcept {
    widen_floats<Real, Real>(to, from, 2 * count, prescale);
}

template <class Real>
void add_complex(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept {
    combine<Real, Op::sum>(to, left, right, 2 * count);
}

template <class Real>
void finish_complex(std::byte* to, const std::byte* from, std::size_t count, int divisor, double postscale) noexcept {
    finish_floats<Real, Real>(to, from, 2 * count, divisor, postscale);
}

template <class Real>
constexpr Kernels for_complex(Op op) {
    if (op > Op::product) return {};
    const CombineLoop loop = op == Op::product ? multiply_complex<Real> : add_complex<Real>;
    return {widen_complex<Real>, loop, finish_complex<Real>, 2 * sizeof(Real), 2 * sizeof(Real)};
}

constexpr Kernels kernels_for(ElementType type, Op op) {
    switch (type) {
    case ElementType::int8: return for_integers<std::int8_t>(op);
    case ElementType::uint8: return for_integers<std::uint8_t>(op);
    case ElementType::int16: return for_integers<std::int16_t>(op);
    case ElementType::uint16: return for_integers<std::uint16_t>(op);
    case ElementType::int32: return for_integers<std::int32_t>(op);
    case ElementType::uint32: return for_integers<std::uint32_t>(op);
    case ElementType::int64: return for_integers<std::int64_t>(op);
    case ElementType::uint64: return for_integers<std::uint64_t>(op);
    case ElementType::boolean: return for_booleans(op);
    case ElementType::float16: return for_floats<float16, float>(op);
    case ElementType::bfloat16: return for_floats<bfloat16, float>(op);
    case ElementType::float32: return for_floats<float, float>(op);
    case ElementType::float64: return for_floats<double, double>(op);
    case ElementType::float8_e4m3fn: return for_floats<float8_e4m3fn, float>(op);
    case ElementType::float8_e5m2: return for_floats<float8_e5m2, float>(op);
    case ElementType::complex64: return for_complex<float>(op);
    case ElementType::complex128: return for_complex<double>(op);
    case ElementType::opaque: break;
    }
    return {};
}

constexpr auto make_table() {
    std::array<KernelRow, static_cast<std::size_t>(ElementType::opaque)> rows{};
    for (std::size_t type = 0; type < rows.size(); ++type) {
        for (std::size_t op = 0; op < rows[type].size(); ++op)
            rows[type][op] = kernels_for(static_cast<ElementType>(type), static_cast<Op>(op));
    }
    return rows;
}

constexpr auto table = make_table();

const KernelRow* look_up() { return table.data(); }

}  // namespace
}  // namespace tutti::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::detail {

HWY_EXPORT(look_up);

const KernelRow* choose_kernels() noexcept { return HWY_DYNAMIC_DISPATCH(look_up)(); }

}  // namespace tutti::detail
#endif
