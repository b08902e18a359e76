#pragma once

#include <tutti/buffer.hpp>

#include <cstdint>
#include <iterator>
#include <map>
#include <string>

#include "train/common/errors.hpp"

namespace tutti::train::detail {

/// The memory of some buffers, none of which overlaps another.
class BufferRanges {
public:
    /// Throws `Errc::invalid_argument`, with both owners and the `advice`, if `buffer` overlaps an earlier one.
    void add(const Buffer& buffer, const std::string& owner, std::string_view advice) {
        const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data());
        const std::uintptr_t end = begin + buffer.count() * buffer.element_size();
        if (begin == end) return;
        const auto after = ranges_.lower_bound(end);
        if (after != ranges_.begin() && std::prev(after)->second.end > begin)
            throw_invalid("{} overlaps {}; {}", owner, std::prev(after)->second.owner, advice);
        ranges_.emplace_hint(after, begin, Range{end, owner});
    }

    void remove(const Buffer& buffer) { ranges_.erase(reinterpret_cast<std::uintptr_t>(buffer.data())); }

private:
    struct Range {
        std::uintptr_t end;
        std::string owner;
    };

    std::map<std::uintptr_t, Range> ranges_;  // by their first addresses
};

}  // namespace tutti::train::detail
