#pragma once

#include <tutti/element.hpp>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <type_traits>

namespace tutti {

/// A view of `count` elements whose type is known only at run time. Use `Buffer` and `ConstBuffer`.
template <class Void>
class BasicBuffer {
public:
    constexpr BasicBuffer(Void* data, std::size_t count, ElementType type) noexcept
        : data_(data), count_(count), element_size_(size_of(type)), type_(type) {}

    template <Element T>
        requires std::convertible_to<T*, Void*>
    constexpr BasicBuffer(T* data, std::size_t count) noexcept
        : data_(data), count_(count), element_size_(sizeof(T)), type_(element_type_of<T>) {}

    template <class Other>
        requires std::convertible_to<Other*, Void*>
    constexpr BasicBuffer(const BasicBuffer<Other>& other) noexcept
        : data_(other.data()), count_(other.count()), element_size_(other.element_size()), type_(other.type()) {}

    constexpr Void* data() const noexcept { return data_; }
    constexpr std::size_t count() const noexcept { return count_; }
    constexpr std::size_t element_size() const noexcept { return element_size_; }
    constexpr ElementType type() const noexcept { return type_; }

private:
    Void* data_;
    std::size_t count_;
    std::size_t element_size_;
    ElementType type_;
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

namespace detail {

/// Stands for the element of a `Buffer`; it is checked when the call is made.
struct AnyElement {};

/// Has `Element` (const if read-only) and `erase` for each kind of argument that is a buffer.
template <class B>
struct BufferTraits {};

/// A borrowed range is an lvalue or a view, so it outlives the call. An owning temporary is not one.
template <std::ranges::contiguous_range B>
    requires std::ranges::sized_range<B> && std::ranges::borrowed_range<B> && Element<std::ranges::range_value_t<B>>
struct BufferTraits<B> {
    using Element = std::remove_reference_t<std::ranges::range_reference_t<B>>;
    static ConstBuffer erase(B& range) noexcept { return {std::ranges::data(range), std::size(range)}; }
};

template <class B>
    requires std::same_as<std::remove_cvref_t<B>, Buffer> || std::same_as<std::remove_cvref_t<B>, ConstBuffer>
struct BufferTraits<B> {
    using Element = std::conditional_t<std::same_as<std::remove_cvref_t<B>, Buffer>, AnyElement, const AnyElement>;
    static ConstBuffer erase(ConstBuffer buffer) noexcept { return buffer; }
};

template <class B>
using ElementOf = std::remove_const_t<typename BufferTraits<B>::Element>;

template <class B>
concept Erased = std::same_as<ElementOf<B>, AnyElement>;

}  // namespace detail

/// What an operation can read: a contiguous range of `Element`s that is not an owning temporary, or a `ConstBuffer`.
template <class B>
concept Input = requires { typename detail::BufferTraits<B>::Element; };

/// What an operation can write: an `Input` that is not const.
template <class B>
concept Output = Input<B> && !std::is_const_v<typename detail::BufferTraits<B>::Element>;

/// An `Input` that can be reduced.
template <class B>
concept NumberInput = Input<B> && (detail::Erased<B> || Number<detail::ElementOf<B>>);

template <class B>
concept NumberOutput = NumberInput<B> && Output<B>;

/// An `Output` with the element type of `In`.
template <class B, class In>
concept OutputFor =
    Output<B> && (detail::Erased<B> || detail::Erased<In> || std::same_as<detail::ElementOf<B>, detail::ElementOf<In>>);

}  // namespace tutti
