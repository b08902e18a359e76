#include "train/checkpoint/host_copies.hpp"

#include <sys/mman.h>

#include <new>

#include "base/thread_pool.hpp"

namespace tutti::detail::checkpoint {

namespace {

constexpr std::size_t cache_line_bytes = 64;
constexpr std::size_t huge_page_size = std::size_t{2} << 20;
constexpr int madvise_populate_write = 23;  // MADV_POPULATE_WRITE, of Linux 5.14

constexpr std::size_t padded(std::size_t bytes, std::size_t unit) noexcept { return (bytes + unit - 1) / unit * unit; }

std::shared_ptr<std::byte> map_zeros(std::size_t bytes) {
    void* const base = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    ::madvise(base, bytes, MADV_HUGEPAGE);
    ::madvise(base, bytes, MADV_WIPEONFORK);  // or each page would fault again after a fork
    return {static_cast<std::byte*>(base), [bytes](std::byte* same) { ::munmap(same, bytes); }};
}

/// Clearing a new page takes the kernel about as long as filling it takes the caller. So another thread has the pages
/// allocated, from the end so that the two do not fault on the same ones.
void populate_meanwhile(const std::shared_ptr<std::byte>& memory, std::size_t bytes) {
    call_in_pool("tutti-pages", [weak = std::weak_ptr(memory), bytes] {
        for (std::size_t end = bytes; end > 0; end -= huge_page_size) {
            const std::shared_ptr<std::byte> kept = weak.lock();
            if (!kept || ::madvise(kept.get() + end - huge_page_size, huge_page_size, madvise_populate_write) < 0)
                return;
        }
    });
}

}  // namespace

void HostCopies::resize(std::span<const std::size_t> sizes) {
    std::size_t bytes = 0;
    for (const std::size_t size : sizes) bytes += padded(size, cache_line_bytes);
    if (bytes > huge_page_size) bytes = padded(bytes, huge_page_size);  // the kernel then aligns the mapping
    copies_.clear();
    if (bytes != bytes_) {
        memory_.reset();
        bytes_ = 0;
        if (bytes > 0) memory_ = map_zeros(bytes);
        bytes_ = bytes;
        if (bytes > huge_page_size) populate_meanwhile(memory_, bytes);
    }
    std::byte* next = memory_.get();
    for (const std::size_t size : sizes) {
        copies_.emplace_back(next, size);
        next += padded(size, cache_line_bytes);
    }
}

}  // namespace tutti::detail::checkpoint
