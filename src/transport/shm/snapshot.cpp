#include "transport/shm/snapshot.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <tuple>
#include <utility>

#include "transport/shm/available_memory.hpp"

namespace tutti::detail {

namespace {

// A smaller copy takes less time than finding out whether it fits.
constexpr std::size_t least_checked_bytes = 4 << 20;

/// Leaves out the holes of the file, since reading one through a mapping would allocate it.
Snapshot::Parts without_holes(const Descriptor& memory, const std::byte* base, const Snapshot::Parts& parts) {
    Snapshot::Parts filled;
    off_t data = 0;
    off_t hole = 0;
    for (const std::span<const std::byte> part : parts) {
        const off_t end = part.data() - base + std::ssize(part);
        for (off_t at = part.data() - base; at < end; at = hole) {
            if (at >= hole) {
                data = ::lseek(memory.get(), at, SEEK_DATA);
                if (data < 0 && errno == ENXIO) return filled;
                hole = data < 0 ? -1 : ::lseek(memory.get(), data, SEEK_HOLE);
                if (hole <= at) std::tie(data, hole) = std::pair(at, end);  // the system does not tell
            }
            if (data < end) filled.emplace_back(base + std::max(at, data), base + std::min(end, hole));
        }
    }
    return filled;
}

/// A large allocation gets its huge pages at once, so a part that was never written need not be a hole.
Snapshot::Parts without_zeros(const Snapshot::Parts& parts) {
    static constexpr std::array<std::byte, 4096> zeros{};
    Snapshot::Parts written;
    for (const std::span<const std::byte> part : parts) {
        for (std::size_t at = 0; at < part.size(); at += zeros.size()) {
            const std::span piece = part.subspan(at, std::min(zeros.size(), part.size() - at));
            if (std::memcmp(piece.data(), zeros.data(), piece.size()) == 0) continue;
            if (!written.empty() && written.back().data() + written.back().size() == piece.data()) {
                written.back() = {written.back().data(), written.back().size() + piece.size()};
            } else {
                written.push_back(piece);
            }
        }
    }
    return written;
}

}  // namespace

Snapshot::Snapshot(const Descriptor& memory, const std::byte* base, const Parts& parts) {
    if (parts.empty()) return;
    const std::size_t size = round_up(parts.back().data() + parts.back().size() - base, huge_page_bytes);
    const Parts written = without_zeros(without_holes(memory, base, parts));
    std::size_t written_bytes = 0;
    for (const std::span<const std::byte> part : written) written_bytes += part.size();

    // Huge pages are much quicker to fill and to fork, but would blow up a sparse copy.
    const bool is_dense = written_bytes >= size / 2;
    const std::size_t need = is_dense ? size : written_bytes;
    if (need >= least_checked_bytes && need > available_memory()) throw std::bad_alloc();
    std::byte* const copy = map_aligned(Descriptor(), size, PROT_READ | PROT_WRITE);
    if (copy == nullptr) throw std::bad_alloc();
    copy_ = {copy, Unmap{size}};
    ::madvise(copy, size, is_dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    ::madvise(copy, size, MADV_DODUMP);
    for (const std::span<const std::byte> part : written)
        std::memcpy(copy + (part.data() - base), part.data(), part.size());
}

void Snapshot::replace(std::span<std::byte> mapping) noexcept {
    ::mprotect(mapping.data(), mapping.size(), PROT_NONE);  // unlike the calls below, it needs no address space
    [[maybe_unused]] const void* const same =
        ::mmap(mapping.data(), mapping.size(), PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::size_t size = copy_.get_deleter().size;
    if (copy_ && ::mremap(copy_.get(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, mapping.data()) != MAP_FAILED)
        std::ignore = copy_.release();
}

}  // namespace tutti::detail
