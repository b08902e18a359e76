#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace tutti::detail {

[[gnu::noinline]] void stream_part(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    std::size_t done = 0;
#if defined(__SSE2__)
    constexpr std::size_t line_size = 64;
    done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % line_size);
    copy_few_bytes(to, from, done);
    for (; done + line_size <= size; done += line_size) {
        const auto* source = reinterpret_cast<const __m128i_u*>(from + done);
        auto* line = reinterpret_cast<__m128i*>(to + done);
        for (int part = 0; part < 4; ++part) _mm_stream_si128(line + part, _mm_loadu_si128(source + part));
    }
#endif
    copy_few_bytes(to + done, from + done, size - done);
}

void end_stream() noexcept {
#if defined(__SSE2__)
    _mm_sfence();
#endif
}

}  // namespace tutti::detail
