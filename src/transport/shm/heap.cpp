#include "transport/shm/heap.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace tutti::detail {

namespace {

constexpr std::size_t first_region_bytes = 64 << 20;
constexpr std::size_t region_unit = 2 << 20;

// A program that makes and frees a buffer in every step should not pay for fresh pages each time.
constexpr std::size_t most_idle_bytes = 64 << 20;

constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
    return (value + unit - 1) / unit * unit;
}

/// The kernel would grant any size, and kill the process when it came to use it.
bool could_be_backed(std::size_t bytes) noexcept {
    struct sysinfo machine{};
    return ::sysinfo(&machine) == 0 && bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
}

/// Growing a file beyond the limit raises a signal.
bool may_make_file_of(std::size_t bytes) noexcept {
    rlimit limit{};
    return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

MappedHeap& MappedHeap::instance() {
    static MappedHeap& heap = *new MappedHeap;
    return heap;
}

MappedHeap::MappedHeap() {
    ::pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] {
                         instance().disown_regions();
                         instance().mutex_.unlock();
                     });
}

void* MappedHeap::allocate(std::size_t bytes) {
    if (bytes >= least_bytes) {
        if (bytes >= first_region_bytes && !could_be_backed(bytes)) throw std::bad_alloc();
        const std::size_t size = round_up(bytes, alignment);
        const std::scoped_lock hold(mutex_);
        const auto best_fit = [&] { return gaps_by_size_.lower_bound({size, nullptr}); };
        if (best_fit() != gaps_by_size_.end() || add_region(size)) {
            const auto [room, begin] = *best_fit();
            if (room > size) add_gap(begin + size, room - size);
            remove_gap(gaps_.find(begin));
            idle_bytes_ -= std::min(idle_bytes_, size);
            return begin;
        }
    }
    return ::operator new(bytes, std::align_val_t{alignment});
}

void MappedHeap::deallocate(void* memory, std::size_t bytes) noexcept try {
    const Region* const region = region_of(memory);
    if (region == nullptr) return ::operator delete(memory, std::align_val_t{alignment});
    if (!region->memory) return;

    auto* begin = static_cast<std::byte*>(memory);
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
    const std::size_t size = round_up(std::max({least_size, all_before, first_region_bytes}), region_unit);
    if (regions().size() == most_regions || !may_make_file_of(size)) return false;

    Descriptor memory(::memfd_create("tutti-heap", MFD_CLOEXEC));
    if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(size)) != 0) return false;
    void* const base = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (base == MAP_FAILED) return false;
    ::madvise(base, size, MADV_HUGEPAGE);
    ::madvise(base, size, MADV_DONTDUMP);  // a core dump would allocate every page

    regions_[regions().size()] = {static_cast<std::byte*>(base), size, std::move(memory)};
    region_count_.fetch_add(1, std::memory_order_release);
    add_gap(static_cast<std::byte*>(base), size);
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
    const auto page = static_cast<std::size_t>(::getpagesize());
    for (const auto& [begin, size] : gaps_) {
        const std::size_t lead = -reinterpret_cast<std::uintptr_t>(begin) % page;
        if (size >= lead + page) ::madvise(begin + lead, (size - lead) / page * page, MADV_REMOVE);
    }
    idle_bytes_ = 0;
}

/// The pages are the parent's still, so a child that touched them would change its data, or see it change. Their
/// addresses stay taken, so that such a child crashes and does not find other data there.
void MappedHeap::disown_regions() noexcept {
    for (Region& region : std::span(regions_).first(regions().size())) {
        [[maybe_unused]] const void* const same =
            ::mmap(region.base, region.size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        region.memory = {};
    }
    gaps_.clear();
    gaps_by_size_.clear();
    idle_bytes_ = 0;
}

}  // namespace tutti::detail
