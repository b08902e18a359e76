// The program's own reductions.
//
// A *combine* makes one value of two. It must be associative, and the same on all members. It need not be commutative:
// its left operand always comes from lower ranks than its right one.
//
// It runs inside tutti, on any thread, one call at a time. It must not call tutti. If it throws, the set fails with
// `Errc::invalid_argument`.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/standard.hpp>

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace tutti {

namespace detail {

/// Whether passing a `T` as a `Parameter` could change its value.
template <class Parameter, class T>
concept Narrows =
    std::is_arithmetic_v<Parameter> && std::is_arithmetic_v<T> && !requires(T value) { Parameter{value}; };

template <class T, class Result, class Left, class Right>
    requires Narrows<std::remove_cvref_t<Left>, T> || Narrows<std::remove_cvref_t<Right>, T>
void takes_narrower(const std::function<Result(Left, Right)>&);

/// It can be told only of a function that is neither a template nor overloaded.
template <class C, class T>
concept TakesNarrowerType = requires(C& combine) { takes_narrower<T>(std::function{combine}); };

}  // namespace detail

/// A function or function object that can be called as `T(const T&, const T&)`, without narrowing a number. An
/// operation keeps a copy of it.
template <class C, class T>
concept Combine =
    std::move_constructible<C> && !detail::TakesNarrowerType<C, T> && requires(C& combine, const T& value) {
        { combine(value, value) } -> std::convertible_to<T>;
    };

/// A combine for buffers whose element type is known only at run time.
struct ArrayCombine {
    /// Writes to each of the `count` elements at `to` the combination of those at `left` and `right`. `to` overlaps
    /// neither of the two.
    void (*function)(void* context, void* to, const void* left, const void* right, std::size_t count) = nullptr;

    /// What it points to must live until the operation's future has finished.
    void* context = nullptr;

    /// The three arrays have this alignment, or the most that the size of an element allows if that is less.
    std::size_t alignment = alignof(std::max_align_t);
};

/// What can reduce the elements of the buffer `B`.
template <class C, class B>
concept CombineFor = std::same_as<C, ArrayCombine> || Combine<C, detail::ElementOf<B>>;

}  // namespace tutti
