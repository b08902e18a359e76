#pragma once

#include <cstddef>

namespace tutti::detail {

/// Like `memcpy`, but with stores that go past the caches, where the CPU has them. They spare it reading each line that
/// it is about to overwrite. A release store that follows publishes the bytes.
void stream_copy(std::byte* to, const std::byte* from, std::size_t size) noexcept;

}  // namespace tutti::detail
