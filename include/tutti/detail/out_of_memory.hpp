#pragma once

#include <tutti/export.hpp>

#include <new>

namespace tutti::detail {

/// Throws `Errc::system` in place of a `std::bad_alloc`, and needs no memory for that.
[[noreturn]] TUTTI_API void throw_out_of_memory();

}  // namespace tutti::detail
