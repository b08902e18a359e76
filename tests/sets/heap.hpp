#pragma once

#include <malloc.h>

#include <cstddef>

namespace tutti::test {

/// The bytes that this process has allocated and not freed.
inline std::ptrdiff_t live_heap_bytes() {
    const struct mallinfo2 heap = ::mallinfo2();
    return static_cast<std::ptrdiff_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace tutti::test
