#include "support/kernel_reference.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <stdexcept>
#include <type_traits>

namespace tutti::detail {
namespace {

__extension__ using Huge = __int128;

/// Calls `use` with a value of the C++ type.
template <class Use>
auto with_type(ElementType type, Use use) {
    switch (type) {
    case ElementType::int8: return use(std::int8_t{});
    case ElementType::uint8: return use(std::uint8_t{});
    case ElementType::int16: return use(std::int16_t{});
    case ElementType::uint16: return use(std::uint16_t{});
    case ElementType::int32: return use(std::int32_t{});
    case ElementType::uint32: return use(std::uint32_t{});
    case ElementType::int64: return use(std::int64_t{});
    case ElementType::uint64: return use(std::uint64_t{});
    case ElementType::boolean: return use(bool{});
    case ElementType::float16: return use(float16{});
    case ElementType::bfloat16: return use(bfloat16{});
    case ElementType::float32: return use(float{});
    case ElementType::float64: return use(double{});
    case ElementType::float8_e4m3fn: return use(float8_e4m3fn{});
    case ElementType::float8_e5m2: return use(float8_e5m2{});
    case ElementType::complex64: return use(std::complex<float>{});
    case ElementType::complex128: return use(std::complex<double>{});
    case ElementType::opaque: break;
    }
    throw std::invalid_argument("not a number type");
}

template <class T>
T element(const Bytes& bytes, std::size_t index) {
    T value;
    std::memcpy(static_cast<void*>(&value), &bytes[index * sizeof(T)], sizeof(T));
    return value;
}

template <class T>
void append(Bytes& bytes, T value) {
    bytes.resize(bytes.size() + sizeof(T));
    std::memcpy(&bytes[bytes.size() - sizeof(T)], &value, sizeof(T));
}

template <class T>
concept Complex = std::same_as<T, std::complex<typename T::value_type>>;

/// The type that a floating type is computed in.
template <class T>
using Real = std::conditional_t<std::same_as<T, double>, double, float>;

template <class T>
std::vector<T> special_values() {
    if constexpr (std::integral<T>) {
        using Limits = std::numeric_limits<T>;
        return {
            T(0), T(1), T(2), T(-1), T(-7), Limits::min(), Limits::max(), T(Limits::min() + 1), T(Limits::max() - 1)};
    } else if constexpr (Complex<T>) {
        std::vector<T> values;
        for (const auto part : special_values<typename T::value_type>())
            values.push_back(values.size() % 2 == 0 ? T(part, 3) : T(0, part));
        return values;
    } else {
        using Limits = std::numeric_limits<Real<T>>;
        const auto marked_nan = static_cast<Real<T>>(std::bit_cast<float>(0xffd5'0000U));
        std::vector<T> values{T(Limits::quiet_NaN()), T(Limits::signaling_NaN()), T(marked_nan)};
        for (const Real<T> magnitude :
             std::initializer_list<Real<T>>{0, 1, 0x1p-8, 0x1p-11, 0x1p-24, 65504, Limits::denorm_min(), Limits::min(),
                                            Limits::max(), Limits::infinity()}) {
            values.push_back(T(magnitude));
            values.push_back(T(-magnitude));
        }
        return values;
    }
}

/// Half are any bits at all. The others are of like size, so that both operands show in the result.
template <class T>
T random_value(std::mt19937_64& random) {
    const std::uint64_t bits = random();
    if constexpr (std::same_as<T, bool>) {
        return bits % 2 == 1;
    } else if constexpr (Complex<T>) {
        return {random_value<typename T::value_type>(random), random_value<typename T::value_type>(random)};
    } else {
        const int small = static_cast<int>(bits % 2001) - 1000;
        if (random() % 2 == 0) return std::integral<T> ? T(small) : T(Real<T>(small) / 7);
        Bytes bytes;
        append(bytes, bits);
        return element<T>(bytes, 0);
    }
}

bool reduce(const Arithmetic& arithmetic, const std::vector<bool>& values) {
    const auto set = std::ranges::count(values, true);
    const Op op = arithmetic.op;
    if (op == Op::bit_xor) return set % 2 == 1;
    return op == Op::sum || op == Op::max || op == Op::bit_or ? set > 0 : set == std::ssize(values);
}

template <std::integral T>
T scaled(T value, double scale) {
    using Limits = std::numeric_limits<T>;
    const long double whole = std::trunc(static_cast<long double>(value) * static_cast<long double>(scale));
    return static_cast<T>(std::clamp<long double>(whole, Limits::min(), Limits::max()));
}

template <std::integral T>
T reduce(const Arithmetic& arithmetic, const std::vector<T>& values) {
    Huge result = scaled(values[0], arithmetic.prescale);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    for (std::size_t member = 1; member < values.size(); ++member) {
        const Huge value =
            scaled(values[member], arithmetic.prescale);  // NOLINT(bugprone-signed-char-misuse): the same
        switch (arithmetic.op) {
        case Op::product: result = static_cast<std::uint64_t>(result) * static_cast<std::uint64_t>(value); break;
        case Op::min: result = std::min(result, value); break;
        case Op::max: result = std::max(result, value); break;
        case Op::bit_and: result &= value; break;
        case Op::bit_or: result |= value; break;
        case Op::bit_xor: result ^= value; break;
        default: result += value;
        }
    }
    if (arithmetic.op == Op::average) result /= arithmetic.members;
    return scaled(static_cast<T>(result), arithmetic.postscale);
}

template <Complex T>
T reduce(const Arithmetic& arithmetic, const std::vector<T>& values) {
    using Part = typename T::value_type;
    T result = values[0] * static_cast<Part>(arithmetic.prescale);
    for (std::size_t member = 1; member < values.size(); ++member) {
        const T value = values[member] * static_cast<Part>(arithmetic.prescale);
        const T product(result.real() * value.real() - result.imag() * value.imag(),
                        result.real() * value.imag() + result.imag() * value.real());
        result = arithmetic.op == Op::product ? product : result + value;
    }
    if (arithmetic.op == Op::average) result /= static_cast<Part>(arithmetic.members);
    return result * static_cast<Part>(arithmetic.postscale);
}

template <class T>
T reduce(const Arithmetic& arithmetic, const std::vector<T>& values) {
    const auto below = [](Real<T> left, Real<T> right) { return std::is_lt(std::strong_order(left, right)); };
    const auto prescale = static_cast<Real<T>>(arithmetic.prescale);
    Real<T> result = values[0] * prescale;
    for (std::size_t member = 1; member < values.size(); ++member) {
        const Real<T> value = values[member] * prescale;
        if (std::isnan(result) || std::isnan(value)) return T(std::numeric_limits<Real<T>>::quiet_NaN());
        switch (arithmetic.op) {
        case Op::product: result *= value; break;
        case Op::min: result = std::min(result, value, below); break;
        case Op::max: result = std::max(result, value, below); break;
        default: result += value;
        }
    }
    if (arithmetic.op == Op::average) result /= static_cast<Real<T>>(arithmetic.members);
    return T(result * static_cast<Real<T>>(arithmetic.postscale));
}

}  // namespace

Samples make_samples(ElementType type, std::size_t count) {
    return with_type(type, [&]<class T>(T) {
        const std::vector<T> special = special_values<T>();
        std::mt19937_64 random(count);
        Samples samples;
        for (std::size_t index = 0; index < count; ++index) {
            const std::size_t pair = index / 3;
            const bool is_special = index % 3 == 0 && pair < special.size() * special.size();
            append<T>(samples.left, is_special ? special[pair % special.size()] : random_value<T>(random));
            append<T>(samples.right, is_special ? special[pair / special.size()] : random_value<T>(random));
        }
        return samples;
    });
}

Bytes reference_result(const Arithmetic& arithmetic, std::span<const Bytes> inputs) {
    return with_type(arithmetic.type, [&]<class T>(T) {
        Bytes result;
        std::vector<T> values(inputs.size());
        for (std::size_t index = 0; index < inputs[0].size() / sizeof(T); ++index) {
            for (std::size_t member = 0; member < inputs.size(); ++member)
                values[member] = element<T>(inputs[member], index);
            append<T>(result, reduce(arithmetic, values));
        }
        return result;
    });
}

Bytes reference_identity(ElementType type, Op op) {
    return with_type(type, [&]<class T>(T) {
        Bytes identity;
        if constexpr (std::integral<T>) {
            using Limits = std::numeric_limits<T>;
            const std::array by_op{T(0), T(0), T(1), Limits::max(), Limits::min(), T(-1), T(0), T(0)};
            append(identity, by_op.at(static_cast<std::size_t>(op)));
        } else {
            const float most = std::same_as<T, float8_e4m3fn> ? 448 : std::numeric_limits<float>::infinity();
            append(identity, T(std::array{0.0F, 0.0F, 1.0F, most, -most}.at(static_cast<std::size_t>(op))));
        }
        return identity;
    });
}

std::ptrdiff_t first_difference(ElementType type, const Bytes& left, const Bytes& right) {
    if (is_complex(type)) {
        const auto part =
            first_difference(size_of(type) == 8 ? ElementType::float32 : ElementType::float64, left, right);
        return part < 0 ? part : part / 2;
    }
    return with_type(type, [&]<class T>(T) -> std::ptrdiff_t {
        const auto is_nan = [](T value) { return std::isnan(std::complex<double>(value).real()); };
        for (std::size_t index = 0; index < left.size() / sizeof(T); ++index) {
            if (std::memcmp(&left[index * sizeof(T)], &right[index * sizeof(T)], sizeof(T)) == 0) continue;
            if (!is_nan(element<T>(left, index)) || !is_nan(element<T>(right, index)))
                return static_cast<std::ptrdiff_t>(index);
        }
        return -1;
    });
}

}  // namespace tutti::detail
