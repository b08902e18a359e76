#pragma once

#include <tutti/export.hpp>

#include <new>

namespace tutti::detail {

class SetHandle;

/// Throws `Errc::system` in place of a `std::bad_alloc`, and needs no memory for that.
[[noreturn]] TUTTI_API void throw_out_of_memory();

/// Like `ProcessSet::abort`, but the members get `Errc::system`.
TUTTI_API void abort_for_shortage(const SetHandle& set, const char* reason);

}  // namespace tutti::detail
