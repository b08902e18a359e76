#include "base/out_of_memory.hpp"

#include <tutti/error.hpp>

#include <atomic>
#include <cstddef>

namespace tutti::detail {

namespace {

// It is never written, so it takes only address space. The C library grows its heap by 128 KiB at the least.
constexpr std::size_t memory_reserve_bytes = 512 << 10;
constinit std::atomic<void*> memory_reserve = nullptr;

[[gnu::constructor]] void make_out_of_memory_error() { out_of_memory_error(); }

}  // namespace

/// It is made as the library is loaded, and never destroyed, since tutti's threads may run while the process exits.
const std::exception_ptr& out_of_memory_error() noexcept {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new)
    static const auto& error = *new auto(std::make_exception_ptr(Error(Errc::system, "this process is out of memory")));
    return error;
}

void throw_out_of_memory() { std::rethrow_exception(out_of_memory_error()); }

std::exception_ptr current_own_exception() noexcept {
    try {
        throw;
    } catch (const std::bad_alloc&) {
        return out_of_memory_error();
    } catch (...) {
        return std::current_exception();
    }
}

void keep_memory_reserve() {
    if (memory_reserve == nullptr) ::operator delete(memory_reserve.exchange(::operator new(memory_reserve_bytes)));
}

void release_memory_reserve() noexcept { ::operator delete(memory_reserve.exchange(nullptr)); }

}  // namespace tutti::detail
