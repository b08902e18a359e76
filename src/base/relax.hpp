#pragma once

namespace tutti::detail {

/// Tells the processor that this thread is spinning.
inline void relax() noexcept {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

}  // namespace tutti::detail
