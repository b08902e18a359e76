#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace tutti::detail {

#if defined(__SSE2__)
namespace {

constexpr std::size_t line_size = 64;

/// Stores the target's whole cache lines with `store`. A line is loaded before any of it is stored, since a load waits
/// for an earlier store to the same offset in another page.
template <class Store>
void copy_lines(std::byte* to, const std::byte* from, std::size_t size, Store store) noexcept {
    std::size_t done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % line_size);
    copy_few_bytes(to, from, done);
    for (; done + line_size <= size; done += line_size) {
        const auto* source = reinterpret_cast<const __m128i_u*>(from + done);
        const __m128i first = _mm_loadu_si128(source);
        const __m128i second = _mm_loadu_si128(source + 1);
        const __m128i third = _mm_loadu_si128(source + 2);
        const __m128i fourth = _mm_loadu_si128(source + 3);
        auto* line = reinterpret_cast<__m128i*>(to + done);
        store(line, first);
        store(line + 1, second);
        store(line + 2, third);
        store(line + 3, fourth);
    }
    copy_few_bytes(to + done, from + done, size - done);
}

}  // namespace

[[gnu::noinline]] void copy_forwards(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    copy_lines(to, from, size, [](__m128i* part, __m128i bytes) { _mm_store_si128(part, bytes); });
}

[[gnu::noinline]] void stream_part(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    copy_lines(to, from, size, [](__m128i* part, __m128i bytes) { _mm_stream_si128(part, bytes); });
}

void end_stream() noexcept { _mm_sfence(); }
#else
void copy_forwards(std::byte* to, const std::byte* from, std::size_t size) noexcept { copy_few_bytes(to, from, size); }
void stream_part(std::byte* to, const std::byte* from, std::size_t size) noexcept { copy_few_bytes(to, from, size); }
void end_stream() noexcept {}
#endif

}  // namespace tutti::detail
