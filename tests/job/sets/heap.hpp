#pragma once

#include <malloc.h>

#include <cstddef>

#include "support/sanitizer.hpp"

namespace tutti::test {

/// The bytes that this process has allocated and not freed.
inline std::ptrdiff_t live_heap_bytes() {
    if (is_sanitized()) return static_cast<std::ptrdiff_t>(sanitized_heap_bytes());
    const struct mallinfo2 heap = ::mallinfo2();
    return static_cast<std::ptrdiff_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace tutti::test
