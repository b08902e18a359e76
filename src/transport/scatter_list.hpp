#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace tutti::detail {

/// The separate stretches of memory that hold what is left of one message, in order.
class ScatterList {
public:
    struct Entry {
        std::size_t offset = 0;  ///< From the list's base.
        std::size_t size = 0;    ///< Never zero.
    };

    ScatterList() = default;
    ScatterList(std::byte* base, std::span<const Entry> entries) noexcept : base_(base), entries_(entries) {}

    bool empty() const noexcept { return entries_.empty(); }
    bool is_at_start_of_buffer() const noexcept { return used_ == 0; }

    /// The next bytes that are adjacent, up to `most`. The list is not empty.
    std::span<std::byte> front(std::size_t most) const noexcept {
        return {base_ + entries_.front().offset + used_, std::min(most, entries_.front().size - used_)};
    }

    /// Passes over what `front` has given.
    void advance(std::size_t bytes) noexcept {
        used_ += bytes;
        if (used_ < entries_.front().size) return;
        entries_ = entries_.subspan(1);
        used_ = 0;
    }

private:
    std::byte* base_ = nullptr;
    std::span<const Entry> entries_;
    std::size_t used_ = 0;  // of the first entry
};

}  // namespace tutti::detail
