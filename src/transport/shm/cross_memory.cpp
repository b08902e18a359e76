#include "transport/shm/cross_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <random>
#include <utility>

namespace tutti::detail {

namespace {

std::uint64_t next_cookie() noexcept {
    static std::atomic<std::uint64_t> next = std::uint64_t{std::random_device()()} << 32 | 1;
    return next.fetch_add(2, std::memory_order_relaxed);
}

}  // namespace

CrossMemoryRange::CrossMemoryRange(std::span<const std::byte> bytes, std::uint64_t& cookie) noexcept
    : bytes_(bytes.data()),
      size_(bytes.size()),
      cookie_(&cookie),
      expected_(next_cookie()),
      process_(::getpid()) {  // asked each time, since a forked child may join a job of its own
    cookie = expected_;
}

void CrossMemoryRange::invalidate(std::uint64_t& cookie) noexcept { std::atomic_ref(cookie).store(0); }

// The kernel reads the two pieces one after the other, each under a lock of its own.
bool CrossMemoryRange::copy_to(std::byte* to) const noexcept {
    std::uint64_t found = 0;
    const std::array<iovec, 2> mine{{{to, size_}, {&found, sizeof found}}};
    const std::array<iovec, 2> theirs{
        {{const_cast<std::byte*>(bytes_), size_}, {const_cast<std::uint64_t*>(cookie_), sizeof found}}};
    const ssize_t copied = ::process_vm_readv(static_cast<pid_t>(process_), mine.data(), 2, theirs.data(), 2, 0);
    return std::cmp_equal(copied, size_ + sizeof found) && found == expected_;
}

}  // namespace tutti::detail
