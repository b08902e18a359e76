#pragma once

#include <tutti/detail/access.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/element.hpp>
#include <tutti/shape.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tutti {

template <class T>
class BasicBuffer;

namespace detail {

/// Says whether another library's tensor may be written, and how to tell that library of a write.
struct WriteGuard {
    /// Notifies the tensor, and returns the `refusal`.
    const char* begin_write() const noexcept {
        if (notify != nullptr) notify(tensor);
        return refusal;
    }

    const char* refusal = nullptr;  ///< Why it must not be written, as for `refused_buffer`.
    void (*notify)(void* tensor) noexcept = nullptr;
    void* tensor = nullptr;
};

/// A buffer of any kind, with its type erased. It is valid during one call.
struct View {
    const void* data = nullptr;
    std::size_t count = 0;
    std::size_t element_size = 1;
    ElementType type = ElementType::opaque;
    bool on_device = false;
    std::uint8_t platform = 0;  ///< Of a buffer on the device: the number that its header gives.
    const Shape* shape = nullptr;
    void* stream = nullptr;         ///< Of a buffer on the device.
    const char* problem = nullptr;  ///< See `refused_buffer`.
    const WriteGuard* guard = nullptr;
};

/// See `refused_buffer`.
inline View refused_view(const char* problem) noexcept { return {.type = ElementType{0xff}, .problem = problem}; }

/// Has `Element` (const if read-only, void if erased) for each kind of argument that is a buffer, and either `view`, or
/// a `convert` that makes a `TensorBuffer` of it. Neither throws.
template <class B, class Plain = std::remove_cvref_t<B>>
struct BufferTraits {};

/// A `Buffer` or its like, which points to its elements although it is no view. A range of them is a list of buffers.
template <class T>
concept BufferHandle = !std::ranges::range<T> && requires { typename BufferTraits<T&>::Element; };

/// A borrowed range is an lvalue or a view, so it outlives the call. An owning temporary is not one.
template <std::ranges::contiguous_range B, class Plain>
    requires std::ranges::sized_range<B> && std::ranges::borrowed_range<B> && Element<std::ranges::range_value_t<B>> &&
             (!BufferHandle<std::ranges::range_value_t<B>>)
struct BufferTraits<B, Plain> {
    using Element = std::remove_reference_t<std::ranges::range_reference_t<B>>;

    static View view(B& range) noexcept {
        return {std::ranges::data(range), std::ranges::size(range), sizeof(Element), element_type_of<Element>};
    }
};

template <class B, class T>
struct BufferTraits<B, BasicBuffer<T>> {
    using Element = T;

    static View view(const BasicBuffer<T>& buffer) noexcept {
        const Shape* shape = buffer.shape().extents().empty() ? nullptr : &buffer.shape();
        return {buffer.data_,     buffer.count_, buffer.element_size_, buffer.type_,   buffer.on_device_,
                buffer.platform_, shape,         buffer.stream_,       buffer.problem_};
    }
};

template <class B>
using QualifiedElementOf = typename BufferTraits<B>::Element;

template <class B>
using ElementOf = std::remove_const_t<QualifiedElementOf<B>>;

template <class B>
concept Erased = std::is_void_v<ElementOf<B>>;

// A compiler names the first of these that fails, so each says what a buffer must be.

template <class B>
inline constexpr bool is_a_contiguous_range_or_a_tutti_buffer =
    (std::ranges::contiguous_range<B> && std::ranges::sized_range<B>) || requires { typename QualifiedElementOf<B>; };

template <class B>
inline constexpr bool has_trivially_copyable_elements_that_are_not_pointers =
    requires { typename QualifiedElementOf<B&>; };

template <class B>
inline constexpr bool is_not_a_temporary_that_owns_its_elements = requires { typename QualifiedElementOf<B>; };

template <class B>
inline constexpr bool has_elements_that_are_not_const = !std::is_const_v<QualifiedElementOf<B>>;

template <class B>
inline constexpr bool has_numbers_as_elements = Erased<B> || Number<ElementOf<B>>;

template <class B, class In>
inline constexpr bool has_the_element_type_of_the_input =
    Erased<B> || Erased<In> || std::same_as<ElementOf<B>, ElementOf<In>>;

template <class B>
concept ForeignTensor = requires(B& buffer) { BufferTraits<B&>::convert(buffer); };

/// A `View`, or what converts to one.
template <class B>
auto view_of(B& buffer) noexcept {
    if constexpr (ForeignTensor<B>) {
        return BufferTraits<B&>::convert(buffer);
    } else {
        return BufferTraits<B&>::view(buffer);
    }
}

}  // namespace detail

/// What an operation can read: a contiguous range of `Element`s that is not an owning temporary, a `BasicBuffer`,
/// or an accelerator's `Span`.
template <class B>
concept Input = detail::is_a_contiguous_range_or_a_tutti_buffer<B> &&
                detail::has_trivially_copyable_elements_that_are_not_pointers<B> &&
                detail::is_not_a_temporary_that_owns_its_elements<B>;

/// What an operation can write: an `Input` that is not const.
template <class B>
concept Output = Input<B> && detail::has_elements_that_are_not_const<B>;

/// An `Input` that can be reduced. An erased element type is checked in the call.
template <class B>
concept NumberInput = Input<B> && detail::has_numbers_as_elements<B>;

template <class B>
concept NumberOutput = NumberInput<B> && Output<B>;

/// An `Output` with the element type of `In`.
template <class B, class In>
concept OutputFor = Output<B> && detail::has_the_element_type_of_the_input<B, In>;

/// A view of elements of type `T`, with an optional shape. With `T` void, the element type is a run-time value.
template <class T>
class BasicBuffer {
public:
    BasicBuffer(T* data, std::size_t count, ElementType type, const Shape& shape = {}) noexcept
        requires std::is_void_v<T>
        : data_(data), count_(count), element_size_(size_of(type)), type_(type), shape_(shape) {}

    template <Element Other>
        requires std::convertible_to<Other*, T*>
    BasicBuffer(Other* data, std::size_t count) noexcept : BasicBuffer(std::span(data, count)) {}

    /// Views any `Input` whose elements are `T`s. A `Buffer` may outlive the handle of another library's tensor, so
    /// that library is told of a write when a writable view is made, and not when the view is used.
    template <Input B>
        requires std::convertible_to<detail::QualifiedElementOf<B>*, T*>
    BasicBuffer(B&& buffer) noexcept  // NOLINT(bugprone-forwarding-reference-overload): it copies a BasicBuffer too
        : BasicBuffer(static_cast<detail::View>(detail::view_of(buffer))) {}

    template <Input B>
        requires std::convertible_to<detail::QualifiedElementOf<B>*, T*>
    BasicBuffer(B&& buffer, const Shape& shape) noexcept
        : BasicBuffer(static_cast<detail::View>(detail::view_of(buffer))) {
        shape_ = shape;
    }

    /// `count` elements of a type that tutti does not know, each of `element_size` bytes.
    static BasicBuffer opaque(T* data, std::size_t count, std::size_t element_size) noexcept
        requires std::is_void_v<T>
    {
        if (element_size == 0) return BasicBuffer(detail::refused_view("has elements of no bytes"));
        return BasicBuffer(detail::View{data, count, element_size});
    }

    T* data() const noexcept { return data_; }
    std::size_t count() const noexcept { return count_; }
    std::size_t element_size() const noexcept { return element_size_; }
    ElementType type() const noexcept { return type_; }
    const Shape& shape() const noexcept { return shape_; }

    /// `count` elements from `offset` on, which must all lie within it, in the same place and without a shape.
    BasicBuffer slice(std::size_t offset, std::size_t count) const noexcept {
        const auto* const bytes = reinterpret_cast<const std::byte*>(data_);
        return BasicBuffer(detail::View{bytes + offset * element_size_, count, element_size_, type_, on_device_,
                                        platform_, nullptr, stream_, problem_});
    }

    /// Whether it views an accelerator's `Span`, so that the host must not touch `data()`.
    bool on_device() const noexcept { return on_device_; }

private:
    template <class, class>
    friend struct detail::BufferTraits;
    friend detail::Access;

    explicit BasicBuffer(const detail::View& view) noexcept
        : data_(static_cast<T*>(const_cast<void*>(view.data))),
          count_(view.count),
          element_size_(view.element_size),
          type_(view.type),
          on_device_(view.on_device),
          platform_(view.platform),
          stream_(view.stream),
          problem_(view.problem) {
        if (view.shape != nullptr) shape_ = *view.shape;
        if constexpr (std::same_as<T, void>) {
            if (view.guard == nullptr) return;
            if (const char* refusal = view.guard->begin_write()) *this = BasicBuffer(detail::refused_view(refusal));
        }
    }

    T* data_;
    std::size_t count_;
    std::size_t element_size_;
    ElementType type_;
    bool on_device_ = false;
    std::uint8_t platform_ = 0;
    void* stream_ = nullptr;
    const char* problem_ = nullptr;
    Shape shape_;
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

namespace detail {

/// Takes the place of a tensor that cannot be a buffer. Whatever is given it fails with `Errc::invalid_argument`, as
/// for any type that is no `ElementType`. `problem` is static, and follows "a tensor that ".
inline Buffer refused_buffer(const char* problem) noexcept { return Access::make<Buffer>(refused_view(problem)); }

/// Another library's tensor, of which it is not yet known whether an operation will write to it. It stands for a
/// `View`, and keeps what that points to.
struct TensorBuffer {
    operator View() const noexcept {
        View view = view_of(buffer);
        view.guard = &guard;
        return view;
    }

    Buffer buffer;
    WriteGuard guard{};
};

template <class B>
struct BufferTraits<B, TensorBuffer> {
    using Element = void;

    static TensorBuffer convert(const TensorBuffer& tensor) noexcept { return tensor; }
};

template <class B>
TensorBuffer as_tensor_buffer(B& buffer) noexcept {
    if constexpr (ForeignTensor<B>) {
        return view_of(buffer);
    } else {
        return {Buffer(buffer)};
    }
}

}  // namespace detail

/// `buffer`, with a shape whose extents multiply to its count: `shaped(matrix, rows, columns)`.
///
/// Operations then divide the buffer, and count its parts, in whole rows, and the members must agree on the shape. Give
/// the shape to the input; for `scatter` and `receive`, to the output.
///
/// The result is a `BasicBuffer`, or for another library's tensor an object that converts to one.
template <Input B>
auto shaped(B&& buffer, const Shape& shape) noexcept {
    if constexpr (detail::ForeignTensor<B>) {
        const detail::TensorBuffer tensor = detail::view_of(buffer);
        return detail::TensorBuffer{Buffer(tensor.buffer, shape), tensor.guard};
    } else {
        return BasicBuffer<detail::QualifiedElementOf<B>>(buffer, shape);
    }
}

template <Input B, std::integral... Extents>
    requires(sizeof...(Extents) >= 1 && sizeof...(Extents) <= Shape::max_dimensions)
auto shaped(B&& buffer, Extents... extents) {
    return tutti::shaped(buffer, Shape(std::array{static_cast<std::size_t>(extents)...}));
}

/// What a grouped operation can read: a range of `Input`s, such as a vector of vectors or of `Buffer`s. A temporary
/// range must not own the elements.
template <class G>
concept InputGroup = std::ranges::input_range<G> && Input<std::ranges::range_reference_t<G>> &&
                     (std::ranges::borrowed_range<G> || Input<std::ranges::range_value_t<G>>);

template <class G>
concept OutputGroup = InputGroup<G> && Output<std::ranges::range_reference_t<G>>;

namespace detail {

template <class In, class Out>
concept BufferPair = Input<In> && OutputFor<Out, In>;

}  // namespace detail

/// A group that has one buffer for each rank, in place of one long output for the input `In`. A range that can be that
/// long output counts as such.
template <class G, class In>
concept OutputPartsFor =
    OutputGroup<G> && OutputFor<std::ranges::range_reference_t<G>, In> && !detail::BufferPair<In, G>;

/// The same in place of one long input, for the output `Out`.
template <class G, class Out>
concept InputPartsFor =
    InputGroup<G> && OutputFor<Out, std::ranges::range_reference_t<G>> && !detail::BufferPair<G, Out>;

/// Buffers of any element types, as a group: `group(weights, biases, counters)`.
template <Input... Bs>
auto group(Bs&&... buffers) noexcept {
    if constexpr ((Output<Bs> && ...) && (detail::ForeignTensor<Bs> || ...)) {
        return std::array<detail::TensorBuffer, sizeof...(Bs)>{detail::as_tensor_buffer(buffers)...};
    } else {
        using Member = std::conditional_t<(Output<Bs> && ...), Buffer, ConstBuffer>;
        return std::array<Member, sizeof...(Bs)>{Member(buffers)...};
    }
}

}  // namespace tutti
