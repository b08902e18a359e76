#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tutti::detail {

/// Begins to take a cache line away from the other cores.
inline void prefetch_for_writing(const void* line) noexcept {
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(line)));  // the builtin needs a flag for that
#else
    __builtin_prefetch(line, 1);
#endif
}

/// Like `memcpy`, and without a call for the few words that are the commonest of small payloads.
inline void copy_few_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    const auto copy_ends = [&]<std::size_t Word> {
        std::memcpy(to, from, Word);
        std::memcpy(to + size - Word, from + size - Word, Word);
    };
    if (size >= 4 && size <= 8) return copy_ends.operator()<4>();
    if (size > 8 && size <= 16) return copy_ends.operator()<8>();
    if (size > 0) std::memcpy(to, from, size);
}

/// Like `memcpy`, with a plain loop of vector loads and stores.
void copy_forwards(std::byte* to, const std::byte* from, std::size_t size) noexcept;

/// Like `memcpy`, for bulk data. Returns the end of the copy.
///
/// Beyond 2 KiB glibc uses `rep movsb`, which on AMD's Zen is twenty times slower if the target lies just after the
/// source within a page. That is no rare case: a large `std::vector` begins 16 bytes into a page.
inline std::byte* copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    const auto lead = (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
    if (size > 2048 && lead > 0 && lead < 32) {
        copy_forwards(to, from, size);
    } else {
        copy_few_bytes(to, from, size);
    }
    return to + size;
}

/// Like `memcpy`, but with stores that go past the caches, where the CPU has them. They spare it reading each line that
/// it is about to overwrite. After `end_stream`, a release store publishes the bytes.
void stream_part(std::byte* to, const std::byte* from, std::size_t size) noexcept;
void end_stream() noexcept;

inline void stream_copy(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    stream_part(to, from, size);
    end_stream();
}

}  // namespace tutti::detail
