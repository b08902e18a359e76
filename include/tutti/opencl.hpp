// Buffers in the memory of an OpenCL device. This header needs no header of OpenCL.
//
// A program that includes it says that its ranks may pass such buffers: see `Config::gpu`.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/device.hpp>
#include <tutti/detail/device_calls.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// NOLINTBEGIN(readability-identifier-naming): OpenCL's own
struct _cl_mem;
struct _cl_command_queue;
// NOLINTEND(readability-identifier-naming)

namespace tutti {

namespace opencl {

using Memory = _cl_mem*;           ///< `cl_mem`.
using Queue = _cl_command_queue*;  ///< `cl_command_queue`.

}  // namespace opencl

namespace detail {

inline constexpr std::uint8_t opencl_number = 1;
#ifndef TUTTI_BUILDS_LIBRARY  // which announces nothing of its own
inline const bool opencl_use_is_announced = announce_gpu_use(opencl_number);
#endif

struct OpenclPlace {
    opencl::Memory memory = nullptr;
    std::size_t offset = 0;  ///< In elements.
    opencl::Queue queue = nullptr;
};

/// The address that stands for a place, and back.
TUTTI_API std::byte* opencl_address_of(const OpenclPlace& place, std::size_t element_size);
TUTTI_API OpenclPlace opencl_place_of(const View& buffer);

}  // namespace detail

namespace opencl {

/// A view of `size` elements of a `cl_mem`, from element `offset` on, which any operation takes as a buffer. With `T`
/// void, the element type is a run-time value. It retains neither handle. If they cannot be used, the operation fails.
///
/// On the device, the operation begins after the commands that `queue` holds at the time of the call. The queue must be
/// an in-order one. Later commands see the result once the future has finished, or after `hand_over`.
template <class T>
    requires std::is_void_v<T> || Element<T>
class Span {
public:
    Span() = default;

    Span(Memory memory, std::size_t offset, std::size_t size, Queue queue)
        requires Element<T>
        : place_{memory, offset, queue}, size_(size), address_(detail::opencl_address_of(place_, element_size())) {}

    Span(Memory memory, std::size_t offset, std::size_t size, ElementType type, Queue queue)
        requires std::is_void_v<T>
        : place_{memory, offset, queue},
          size_(size),
          type_(type),
          address_(detail::opencl_address_of(place_, element_size())) {}

    template <Element Writable>
        requires std::is_const_v<T> && std::is_same_v<Writable, std::remove_const_t<T>>
    Span(const Span<Writable>& other) noexcept : place_(other.place_), size_(other.size_), address_(other.address_) {}

    Memory memory() const noexcept { return place_.memory; }
    std::size_t offset() const noexcept { return place_.offset; }
    std::size_t size() const noexcept { return size_; }
    Queue queue() const noexcept { return place_.queue; }
    ElementType type() const noexcept { return type_; }

    /// `count` elements from `offset` on, which must all lie within this span.
    Span subspan(std::size_t offset, std::size_t count) const noexcept {
        Span part = *this;
        part.place_.offset += offset;
        part.size_ = count;
        part.address_ += offset * element_size();
        return part;
    }

private:
    template <class Other>
        requires std::is_void_v<Other> || Element<Other>
    friend class Span;
    template <class, class>
    friend struct detail::BufferTraits;

    std::size_t element_size() const noexcept {
        if constexpr (Element<T>) return sizeof(T);
        return size_of(type_);
    }

    detail::OpenclPlace place_;
    std::size_t size_ = 0;
    ElementType type_ = [] {
        if constexpr (Element<T>) return element_type_of<T>;
        return ElementType::opaque;
    }();
    std::byte* address_ = nullptr;
};

}  // namespace opencl

template <class B, class T>
struct detail::BufferTraits<B, opencl::Span<T>> {
    using Element = T;

    static View view(const opencl::Span<T>& span) noexcept {
        return {span.address_, span.size(), span.element_size(), span.type(), true,
                opencl_number, nullptr,     span.queue()};
    }
};

namespace opencl {

/// The span that `buffer` views, for a kernel of your own: the trainer's gradients and an `Array` are such buffers.
/// Throws `Error` if the buffer is not on an OpenCL device.
template <class T>
Span<T> span_of(const BasicBuffer<T>& buffer) {
    const auto [memory, offset, queue] = detail::opencl_place_of(detail::view_of(buffer));
    if constexpr (std::is_void_v<T>) {
        return {memory, offset, buffer.count(), buffer.type(), queue};
    } else {
        return {memory, offset, buffer.count(), queue};
    }
}

/// Once the returned future has finished, commands that are put on `queue` run after `operation`. OpenCL has no
/// collective library, so the host has a part in the operation to its end, and the future finishes only then.
///
/// `operation` must still be awaited: only that tells whether the result is good.
inline Future<> hand_over(const Future<>& operation, Queue queue) { return detail::hand_over(operation, queue); }

/// A collective that allocates the set's staging memory on the device of `queue` now. Members with CUDA call
/// `cuda::connect` in its place.
inline Future<> connect(const ProcessSet& set, Queue queue, const ConnectOptions& options = {},
                        Where where = std::source_location::current()) {
    return detail::connect(set, detail::opencl_number, queue, options, where);
}

// For code that makes no calls of OpenCL itself.
using detail::device_memory::Array;
using detail::device_memory::clear;
using detail::device_memory::copy;

}  // namespace opencl

}  // namespace tutti
