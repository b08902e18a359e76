#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/float8.hpp>
#include <tutti/half.hpp>

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

// <complex> brings the string streams with it, which a program without complex numbers should not have to compile.
#ifdef __GLIBCXX__
// NOLINTBEGIN(bugprone-std-namespace-modification,readability-identifier-naming): as libstdc++ declares it
namespace std {
_GLIBCXX_BEGIN_NAMESPACE_VERSION
template <typename>
class complex;
_GLIBCXX_END_NAMESPACE_VERSION
}  // namespace std
// NOLINTEND(bugprone-std-namespace-modification,readability-identifier-naming)
#else
#include <complex>
#endif

namespace tutti {

enum class ElementType : std::uint8_t {
    int8,
    uint8,
    int16,
    uint16,
    int32,
    uint32,
    int64,
    uint64,
    boolean,
    float16,
    bfloat16,
    float32,
    float64,
    float8_e4m3fn,
    float8_e5m2,
    complex64,   ///< `std::complex<float>`
    complex128,  ///< `std::complex<double>`
    opaque,      ///< Any other trivially copyable type. Only the program's own `combine` can reduce it.
};

/// A type whose bytes mean the same in another process. Pointers and views do not.
template <class T>
concept Element = std::is_trivially_copyable_v<T> && !std::is_pointer_v<std::remove_all_extents_t<T>> &&
                  !std::is_member_pointer_v<T> && !std::ranges::view<std::remove_cv_t<T>>;

namespace detail {

template <class T>
consteval ElementType classify() {
    if constexpr (std::same_as<T, bool>) return ElementType::boolean;
    if constexpr (std::same_as<T, float16>) return ElementType::float16;
    if constexpr (std::same_as<T, bfloat16>) return ElementType::bfloat16;
    if constexpr (std::same_as<T, float>) return ElementType::float32;
    if constexpr (std::same_as<T, double>) return ElementType::float64;
    if constexpr (std::same_as<T, float8_e4m3fn>) return ElementType::float8_e4m3fn;
    if constexpr (std::same_as<T, float8_e5m2>) return ElementType::float8_e5m2;
    if constexpr (std::same_as<T, std::complex<float>>) return ElementType::complex64;
    if constexpr (std::same_as<T, std::complex<double>>) return ElementType::complex128;
    if constexpr (std::integral<T> && sizeof(T) <= 8) {
        return static_cast<ElementType>(2 * std::countr_zero(sizeof(T)) + (std::is_signed_v<T> ? 0 : 1));
    }
    return ElementType::opaque;
}

struct ElementTraits {
    std::string_view name;
    std::size_t size;
    bool is_floating;
};

/// The compiler insists on a row for a new type.
constexpr ElementTraits traits_of(ElementType type) noexcept {
    switch (type) {
    case ElementType::int8: return {"int8", 1, false};
    case ElementType::uint8: return {"uint8", 1, false};
    case ElementType::int16: return {"int16", 2, false};
    case ElementType::uint16: return {"uint16", 2, false};
    case ElementType::int32: return {"int32", 4, false};
    case ElementType::uint32: return {"uint32", 4, false};
    case ElementType::int64: return {"int64", 8, false};
    case ElementType::uint64: return {"uint64", 8, false};
    case ElementType::boolean: return {"bool", 1, false};
    case ElementType::float16: return {"float16", 2, true};
    case ElementType::bfloat16: return {"bfloat16", 2, true};
    case ElementType::float32: return {"float32", 4, true};
    case ElementType::float64: return {"float64", 8, true};
    case ElementType::float8_e4m3fn: return {"float8_e4m3fn", 1, false};
    case ElementType::float8_e5m2: return {"float8_e5m2", 1, false};
    case ElementType::complex64: return {"complex64", 8, false};
    case ElementType::complex128: return {"complex128", 16, false};
    case ElementType::opaque: return {"opaque", 1, false};
    }
    return {"unknown", 1, false};
}

/// Whether it is a real floating type of 16 bits or more, which are the types that training and Adasum compute with.
constexpr bool is_floating(ElementType type) noexcept { return traits_of(type).is_floating; }

constexpr bool is_float8(ElementType type) noexcept {
    return type == ElementType::float8_e4m3fn || type == ElementType::float8_e5m2;
}

constexpr bool is_complex(ElementType type) noexcept {
    return type == ElementType::complex64 || type == ElementType::complex128;
}

}  // namespace detail

template <Element T>
inline constexpr ElementType element_type_of = detail::classify<std::remove_cv_t<T>>();

/// An element type that an `Op` can reduce.
template <class T>
concept Number = Element<T> && element_type_of<T> != ElementType::opaque;

/// "int8", "bool", "float32" and so on.
constexpr std::string_view name_of(ElementType type) noexcept { return detail::traits_of(type).name; }

/// The bytes in one element. An opaque element of unknown type is one byte.
constexpr std::size_t size_of(ElementType type) noexcept { return detail::traits_of(type).size; }

}  // namespace tutti
