#include "transport/shm/heap.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "base/log.hpp"
#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t first_region_bytes = 64 << 20;

// A program that makes and frees a buffer in every step should not pay for fresh pages each time.
constexpr std::size_t most_idle_bytes = 64 << 20;

/// The kernel would grant any size, and kill the process when it came to use it.
bool could_be_backed(std::size_t bytes) noexcept {
    struct sysinfo machine{};
    return ::sysinfo(&machine) != 0 || bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
}

void advise_on_whole_pages(std::byte* begin, std::size_t size, int advice) noexcept {
    if (const std::span pages = whole_pages_in({begin, size}); !pages.empty())
        ::madvise(pages.data(), pages.size(), advice);
}

// The handlers of a fork that are registered first run nearest to it. So the program's own may use mapped memory, and
// take the locks that guard it before it is copied.
[[maybe_unused]] const MappedHeap& heap_made_at_load = MappedHeap::instance();  // NOLINT(*-throwing-static-*)

}  // namespace

MappedHeap& MappedHeap::instance() {
    static MappedHeap& heap = *new MappedHeap;
    return heap;
}

MappedHeap::MappedHeap() {
    ::pthread_atfork([] { instance().before_fork(); }, [] { instance().after_fork_in_parent(); },
                     [] { instance().after_fork_in_child(); });
}

void* MappedHeap::allocate(std::size_t bytes) {
    if (bytes >= first_region_bytes && !could_be_backed(bytes)) throw std::bad_alloc();
    std::byte* const begin = bytes >= least_bytes ? take(round_up(bytes, alignment)) : nullptr;
    if (begin == nullptr) return ::operator new(bytes, std::align_val_t{alignment});
    back_with_huge_pages({begin, bytes});
    return begin;
}

/// The front of the smallest gap that fits, or null.
std::byte* MappedHeap::take(std::size_t size) {
    const std::scoped_lock hold(mutex_);
    const auto best_fit = [&] { return gaps_by_size_.lower_bound({size, nullptr}); };
    if (best_fit() == gaps_by_size_.end() && !add_region(size)) return nullptr;
    const auto [room, begin] = *best_fit();
    if (room > size) add_gap(begin + size, room - size);
    remove_gap(gaps_.find(begin));
    idle_bytes_ -= std::min(idle_bytes_, size);
    Region& region = regions_[region_of(begin) - regions_.data()];
    if (const std::size_t end = region.offset_of(begin) + size; end > region.dumped_bytes) dump_front(region, end);
    return begin;
}

void MappedHeap::deallocate(void* memory, std::size_t bytes) noexcept try {
    const Region* const region = region_of(memory);
    if (region == nullptr) return ::operator delete(memory, std::align_val_t{alignment});
    auto* begin = static_cast<std::byte*>(memory);
    if (!region->memory) return advise_on_whole_pages(begin, bytes, MADV_DONTNEED);

    std::byte* end = begin + round_up(bytes, alignment);
    const std::scoped_lock hold(mutex_);
    if (const auto after = gaps_.find(end); after != gaps_.end() && region->holds(end)) {
        end += after->second;
        remove_gap(after);
    }
    if (auto before = gaps_.lower_bound(begin); before != gaps_.begin() && begin != region->base) {
        if (--before; before->first + before->second == begin) {
            begin = before->first;
            remove_gap(before);
        }
    }
    add_gap(begin, end - begin);
    idle_bytes_ += bytes;
    if (idle_bytes_ > most_idle_bytes) return_idle_pages();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the stretch is never used again, which is safe
}

bool MappedHeap::add_region(std::size_t least_size) {
    std::size_t all_before = 0;
    for (const Region& region : regions()) all_before += region.size;
    const std::size_t size = round_up(std::max({least_size, all_before, first_region_bytes}), huge_page_bytes);
    if (regions().size() == most_regions || !may_map_sparsely()) return false;

    Descriptor memory = make_memory_file("tutti-heap", size);
    std::byte* const base = memory ? map_aligned(memory, size, PROT_READ | PROT_WRITE) : nullptr;
    if (base == nullptr) return false;

    regions_[regions().size()] = {base, size, std::move(memory)};
    region_count_.fetch_add(1, std::memory_order_release);
    add_gap(base, size);
    return true;
}

void MappedHeap::add_gap(std::byte* begin, std::size_t size) {
    Gaps gap{{begin, size}};  // so that the two lists agree if either throws
    gaps_by_size_.emplace(size, begin);
    gaps_.merge(gap);
}

void MappedHeap::remove_gap(Gaps::iterator gap) noexcept {
    gaps_by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
}

void MappedHeap::return_idle_pages() noexcept {
    for (const auto& [begin, size] : gaps_) {
        advise_on_whole_pages(begin, size, MADV_REMOVE);
        Region& region = regions_[region_of(begin) - regions_.data()];
        if (!region.holds(begin + size)) dump_front(region, region.offset_of(begin));
    }
    idle_bytes_ = 0;
}

/// A core dump allocates every page of shared memory that it takes, so it gets only the part that is in use.
void MappedHeap::dump_front(Region& region, std::size_t bytes) noexcept {
    region.dumped_bytes = round_up(bytes, huge_page_bytes);
    ::madvise(region.base, region.dumped_bytes, MADV_DODUMP);
    ::madvise(region.base + region.dumped_bytes, region.size - region.dumped_bytes, MADV_DONTDUMP);
}

// Forks. The mutex is held from the first handler to the second.

Snapshot::Parts MappedHeap::allocated_parts(const Region& region) const {
    Snapshot::Parts parts;
    const std::byte* begin = region.base;
    for (auto gap = gaps_.lower_bound(region.base); gap != gaps_.end() && region.holds(gap->first); ++gap) {
        if (gap->first != begin) parts.emplace_back(begin, gap->first);
        begin = gap->first + gap->second;
    }
    if (region.holds(begin)) parts.emplace_back(begin, region.base + region.size);
    return parts;
}

/// The copy is made here, since the parent may change the pages before the child first runs.
void MappedHeap::before_fork() noexcept {
    mutex_.lock();
    for (Region& region : std::span(regions_).first(regions().size())) {
        try {
            if (region.memory) region.snapshot = Snapshot(region.memory, region.base, allocated_parts(region));
        } catch (const std::bad_alloc&) {
            lacks_snapshot_ = true;
        }
    }
}

void MappedHeap::after_fork_in_parent() noexcept {
    const int reason = errno;  // of a fork that has failed
    for (Region& region : regions_) region.snapshot = {};
    const bool has_failed = std::exchange(lacks_snapshot_, false);
    mutex_.unlock();
    if (has_failed) {
        log_warning_and_flush(
            "there is too little memory to give a forked child its copy of the mapped buffers, so it will crash if it "
            "touches them; fork before they are filled, or start programs with posix_spawn, which needs no copy");
    }
    errno = reason;
}

/// What the child has inherited is ordinary memory to it, and it allocates from regions of its own.
void MappedHeap::after_fork_in_child() noexcept {
    for (Region& region : regions_) {
        if (region.memory) std::exchange(region.snapshot, {}).replace({region.base, region.size});
        region.memory = {};
    }
    gaps_.clear();
    gaps_by_size_.clear();
    idle_bytes_ = 0;
    lacks_snapshot_ = false;
    mutex_.unlock();
}

}  // namespace tutti::detail
