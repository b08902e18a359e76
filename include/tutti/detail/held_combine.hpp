// Erases the type of the program's combine. The loop over the elements is compiled with it, so that it is inlined.
#pragma once

#include <tutti/combine.hpp>
#include <tutti/detail/standard.hpp>

#include <cstddef>
#include <new>
#include <utility>

namespace tutti::detail {

struct HeldCombine {
    ArrayCombine erased;
    std::shared_ptr<void> owner{};  ///< Of the context, or null.
};

template <class T, class C>
void combine_arrays(void* context, void* __restrict to, const void* left, const void* right, std::size_t count) {
    C& combine = *static_cast<C*>(context);
    auto* const results = static_cast<T*>(to);
    const auto* const lefts = static_cast<const T*>(left);
    const auto* const rights = static_cast<const T*>(right);
    // At -O2, GCC vectorises only a loop whose length it knows to be a multiple of the vector's.
    const std::size_t bulk = count & ~std::size_t{63};
    for (std::size_t index = 0; index < bulk; ++index)
        ::new (static_cast<void*>(results + index)) T(static_cast<T>(combine(lefts[index], rights[index])));
    for (std::size_t index = bulk; index < count; ++index)
        ::new (static_cast<void*>(results + index)) T(static_cast<T>(combine(lefts[index], rights[index])));
}

/// For elements of type `T`.
template <class T, class C>
HeldCombine hold_combine(C combine) {
    if constexpr (std::same_as<C, ArrayCombine>) {
        return {combine};
    } else {
        if constexpr (std::is_pointer_v<C>) {
            if (combine == nullptr) return {};
        }
        auto owner = std::make_shared<C>(std::move(combine));
        return {{combine_arrays<T, C>, owner.get(), alignof(T)}, std::move(owner)};
    }
}

}  // namespace tutti::detail
