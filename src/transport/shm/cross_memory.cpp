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

// Even a sequentially consistent store lets later stores overtake it on Arm.
void CrossMemoryRange::invalidate(std::uint64_t& cookie) noexcept {
    std::atomic_ref(cookie).store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);  // before whatever the owner writes to the bytes
}

bool CrossMemoryRange::copy_to(std::byte* to) const noexcept {
    const ScatterList::Entry whole{0, size_};
    return copy_to(ScatterList(to, {&whole, size_ > 0 ? 1U : 0U}));
}

// The kernel reads the bytes and then the cookie. In between it unpins the bytes' pages, which is a full fence.
bool CrossMemoryRange::copy_to(ScatterList to) const noexcept {
    constexpr std::size_t buffers_per_call = 64;
    auto* from = const_cast<std::byte*>(bytes_);
    do {
        std::array<iovec, buffers_per_call + 1> mine{};
        std::size_t count = 0;
        std::size_t size = 0;
        for (; count < buffers_per_call && !to.empty(); ++count) {
            const std::span<std::byte> buffer = to.front(size_);
            to.advance(buffer.size());
            mine[count] = {buffer.data(), buffer.size()};
            size += buffer.size();
        }
        std::uint64_t found = 0;
        mine[count] = {&found, sizeof found};
        const std::array<iovec, 2> theirs{{{from, size}, {const_cast<std::uint64_t*>(cookie_), sizeof found}}};
        const ssize_t copied =
            ::process_vm_readv(static_cast<pid_t>(process_), mine.data(), count + 1, theirs.data(), 2, 0);
        if (std::cmp_not_equal(copied, size + sizeof found) || found != expected_) return false;
        from += size;
    } while (!to.empty());
    return true;
}

}  // namespace tutti::detail
