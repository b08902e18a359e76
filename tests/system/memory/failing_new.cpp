#include "failing_new.hpp"

#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace memory {

namespace {

constinit Shortage planned;
constinit std::atomic<bool> is_counting = false;
constinit std::atomic<long> counted = 0;
constinit std::atomic<bool> has_failed = false;
constinit thread_local bool is_calling_thread = false;
constinit thread_local int sparing = 0;

/// Where this thread's latest allocation has failed.
constinit thread_local std::array<void*, 24> stack{};
constinit thread_local int depth = 0;

bool must_fail() noexcept {
    if (!is_counting || sparing > 0) return false;
    if (has_failed) return planned.persists;
    if (is_calling_thread != (planned.threads == Shortage::Threads::calling) || counted++ != planned.first)
        return false;
    has_failed = true;
    return true;
}

void* allocate(std::size_t size, std::size_t alignment) {
    void* memory = nullptr;
    if (must_fail()) {
        depth = ::backtrace(stack.data(), stack.size());
        throw std::bad_alloc();
    }
    if (::posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) != 0) throw std::bad_alloc();
    return memory;
}

}  // namespace

void begin_shortage(const Shortage& shortage) noexcept {
    planned = shortage;
    is_calling_thread = true;
    is_counting = true;
}

bool end_shortage() noexcept {
    is_counting = false;
    return has_failed;
}

void print_failed_allocation() noexcept { ::backtrace_symbols_fd(stack.data(), depth, STDERR_FILENO); }

Spared::Spared() noexcept { ++sparing; }

Spared::~Spared() { --sparing; }

}  // namespace memory

void* operator new(std::size_t size) { return memory::allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
    return memory::allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return memory::must_fail() ? nullptr : std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
