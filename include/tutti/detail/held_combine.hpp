// Erases the type of the program's combine. The loop over the elements is compiled with it, so that it is inlined.
#pragma once

#include <tutti/combine.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/value.hpp>

#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace tutti::detail {

struct HeldCombine {
    ArrayCombine erased;
    std::shared_ptr<void> owner{};    ///< Of the context, or null.
    bool works_in_place = false;      ///< The function's `to` may be exactly one of its operands.
    std::string_view element_type{};  ///< The fields of a struct, which the members compare.
};

/// Which operand the result replaces.
enum class Replaces : std::uint8_t { neither, left, right };

/// An element need not have an assignment.
template <class T>
void store_result(T* to, std::type_identity_t<T>&& result) noexcept {
    ::new (static_cast<void*>(to)) T(std::move(result));
}

/// A replaced operand is read through `to`, so that the compiler need not allow for any other overlap.
template <Replaces Replaced, class T, class C>
void combine_each(C& combine, T* __restrict to, const T* left, const T* right, std::size_t count) {
    if constexpr (Replaced == Replaces::left) left = to;
    if constexpr (Replaced == Replaces::right) right = to;
    // At -O2, GCC vectorises only a loop whose length it knows to be a multiple of the vector's.
    const std::size_t bulk = count & ~std::size_t{63};
    std::size_t index = 0;
    for (; index < bulk; ++index) store_result(to + index, static_cast<T>(combine(left[index], right[index])));
    for (; index < count; ++index) store_result(to + index, static_cast<T>(combine(left[index], right[index])));
}

template <class T, class C>
void combine_arrays(void* context, void* to, const void* left, const void* right, std::size_t count) {
    auto* each = combine_each<Replaces::neither, T, C>;
    if (to == left) each = combine_each<Replaces::left, T, C>;
    if (to == right) each = combine_each<Replaces::right, T, C>;
    each(*static_cast<C*>(context), static_cast<T*>(to), static_cast<const T*>(left), static_cast<const T*>(right),
         count);
}

/// Only a pointer to a function can be null.
template <class C>
bool is_null_combine(const C& combine) noexcept {
    if constexpr (std::is_pointer_v<C>) {
        return combine == nullptr;
    } else {
        return false;
    }
}

/// For elements of type `T`.
template <class T, class C>
HeldCombine hold_combine(C combine) {
    if constexpr (std::same_as<C, ArrayCombine>) {
        return {combine};
    } else {
        if (is_null_combine(combine)) return {};
        auto owner = std::make_shared<C>(std::move(combine));
        HeldCombine held{{combine_arrays<T, C>, owner.get(), alignof(T)}, std::move(owner), true};
        if constexpr (Element<T> && !Number<T>) {
            static const std::string fields = describe_bytes<T>();
            held.element_type = fields;
        }
        return held;
    }
}

}  // namespace tutti::detail
