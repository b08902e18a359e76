#pragma once

#include <cstddef>

/// Null unless a sanitizer has replaced malloc.
[[gnu::weak]] std::size_t sanitized_heap_bytes() __asm__("__sanitizer_get_current_allocated_bytes");

namespace tutti::test {

/// A sanitizer holds back freed memory and shadows the rest, so the size of such a process says nothing.
inline bool is_sanitized() { return sanitized_heap_bytes != nullptr; }

}  // namespace tutti::test
