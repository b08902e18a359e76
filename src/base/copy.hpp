#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tutti::detail {

/// Like `memcpy`, for bulk data. Returns the end of the copy.
///
/// Beyond 2 KiB glibc uses `rep movsb`, which on AMD's Zen is twenty times slower if the target lies just after the
/// source within a page. That is no rare case: a large `std::vector` begins 16 bytes into a page.
inline std::byte* copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    constexpr std::size_t piece = 2048;
    const auto lead = (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
    std::size_t done = 0;
    if (size > piece && lead > 0 && lead < 32) {
        // Not a constant to the compiler, which would put a `rep movs` of its own in place of the call.
        for (const volatile std::size_t each = piece; size - done > piece; done += piece) {
            std::memcpy(to + done, from + done, each);
        }
    }
    if (size > done) std::memcpy(to + done, from + done, size - done);
    return to + size;
}

/// Like `memcpy`, but with stores that go past the caches, where the CPU has them. They spare it reading each line that
/// it is about to overwrite. A release store that follows publishes the bytes.
void stream_copy(std::byte* to, const std::byte* from, std::size_t size) noexcept;

}  // namespace tutti::detail
