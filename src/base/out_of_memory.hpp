// What code needs once an allocation has failed. The next allocation may fail too, so nothing here depends on one.
#pragma once

#include <tutti/detail/out_of_memory.hpp>

#include <exception>
#include <new>

namespace tutti::detail {

/// What `throw_out_of_memory` throws.
const std::exception_ptr& out_of_memory_error() noexcept;

/// The exception that is being handled, with that error in place of a `std::bad_alloc`. It is for what tutti has
/// thrown: the program's own exceptions stay as they are.
std::exception_ptr current_own_exception() noexcept;

/// Whether the exception that is being handled is either of the two. The other ranks know nothing of such an error.
inline bool is_handling_out_of_memory() noexcept { return current_own_exception() == out_of_memory_error(); }

/// Sets some memory aside, unless that has been done. Once it is released, a process that is at its limit can still
/// tell the other ranks why it fails. Throws `std::bad_alloc`.
void keep_memory_reserve();
void release_memory_reserve() noexcept;

/// For work that may be left undone, such as a line of the log. Returns false if `action` ran out of memory.
template <class Action>
bool if_memory_allows(Action action) {
    try {
        action();
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

}  // namespace tutti::detail
