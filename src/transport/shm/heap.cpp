#include "transport/shm/heap.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t first_region_bytes = 64 << 20;

// A program that makes and frees a buffer in every step should not pay for fresh pages each time.
constexpr std::size_t most_idle_bytes = 64 << 20;

constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
    return (value + unit - 1) / unit * unit;
}

/// The kernel would grant any size, and kill the process when it came to use it.
bool could_be_backed(std::size_t bytes) noexcept {
    struct sysinfo machine{};
    return ::sysinfo(&machine) != 0 || bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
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
    return begin;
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
