#include "transport/shm/cross_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <random>
#include <utility>

namespace tutti::detail {

namespace {

struct Lender {
    pid_t id = ::getpid();  // a forked child is no rank, and lends nothing
    std::atomic<std::uint64_t> next_imprint = std::uint64_t{std::random_device()()} << 32 | 1;
};

Lender& this_lender() {
    static Lender lender;
    return lender;
}

}  // namespace

CrossMemoryRange::CrossMemoryRange(std::span<const std::byte> bytes, std::uint64_t& seal) noexcept
    : bytes_(bytes.data()),
      size_(bytes.size()),
      seal_(&seal),
      imprint_(this_lender().next_imprint.fetch_add(2, std::memory_order_relaxed)),
      lender_(this_lender().id) {
    seal = imprint_;
}

void CrossMemoryRange::break_seal(std::uint64_t& seal) noexcept { std::atomic_ref(seal).store(0); }

// The kernel reads the lender's pieces one after another, each under a lock of its own.
bool CrossMemoryRange::copy_to(std::byte* to) const noexcept {
    std::uint64_t found = 0;
    const std::array<iovec, 2> mine{{{to, size_}, {&found, sizeof found}}};
    const std::array<iovec, 2> theirs{
        {{const_cast<std::byte*>(bytes_), size_}, {const_cast<std::uint64_t*>(seal_), sizeof found}}};
    const ssize_t copied = ::process_vm_readv(static_cast<pid_t>(lender_), mine.data(), 2, theirs.data(), 2, 0);
    return std::cmp_equal(copied, size_ + sizeof found) && found == imprint_;
}

}  // namespace tutti::detail
