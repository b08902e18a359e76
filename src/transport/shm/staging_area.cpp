#include "transport/shm/staging_area.hpp"

#include <algorithm>
#include <utility>

#include "transport/shm/copier.hpp"
#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

std::optional<std::size_t> StagingArea::stage(std::uint64_t request_id, std::span<const std::byte> bytes) {
    const auto same = std::ranges::find_if(copies_, [&](const Copy& copy) {
        return copy.source.data() == bytes.data() && copy.source.size() == bytes.size();
    });
    if (same != copies_.end()) return copies_.insert(same, {request_id, bytes, same->offset})->offset;

    std::size_t offset = 0;  // of the first gap that is large enough
    auto next = copies_.begin();
    for (; next != copies_.end() && offset + bytes.size() > next->offset; ++next)
        offset = next->offset + round_up(next->source.size(), Helpers::granule);
    if (offset + bytes.size() > memory_.size()) return std::nullopt;
    copies_.insert(next, {request_id, bytes, offset});
    fill(offset, bytes);
    return offset;
}

void StagingArea::release(std::uint64_t request_id) noexcept {
    std::erase_if(copies_, [&](const Copy& copy) { return copy.request_id == request_id; });
}

void StagingArea::fill(std::size_t offset, std::span<const std::byte> bytes) noexcept {
    if (!std::exchange(has_pages_, true)) back_with_huge_pages(memory_);
    helpers_->share(bytes.size(), 1, [&](std::size_t first, std::size_t size) {
        thread_local Copier copier;
        copier.copy(&memory_[offset + first], bytes.subspan(first, size));
    });
}

}  // namespace tutti::detail
