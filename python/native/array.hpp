#pragma once

#include <tutti/buffer.hpp>

#include <cstdint>
#include <span>

#include "module.hpp"

namespace tutti::python {

/// The memory of a Python array. One that tutti cannot use has a refused buffer, which the set's checks explain.
struct Array {
    /// It is valid while this array stays where it is.
    detail::View view() const noexcept;

    nb::object owner{};  ///< Keeps the memory alive, and keeps its size.
    Buffer buffer{nullptr, 0, ElementType::opaque};
    detail::WriteGuard guard{};
    std::span<const std::int64_t> extents{};  ///< The owner's. The buffer's shape may have merged some.
};

/// Takes None, an `Array`, a DLPack capsule, or whatever has the buffer protocol or `__dlpack__`. Nothing is copied.
Array array_of(nb::handle object, const char* name);

}  // namespace tutti::python
