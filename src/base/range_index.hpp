#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <utility>

#include "base/address_range.hpp"
#include "base/tree.hpp"

namespace tutti::detail {

/// Finds out whether a range overlaps any of many, which may overlap each other. It allocates nothing, and takes
/// logarithmic time for each *class* of ranges that it has. The sizes in a class have the same highest bit.
class RangeIndex {
public:
    /// `range` and `group` must not change while it is in an index.
    struct Entry {
        bool is_linked() const noexcept { return by_begin.is_linked(); }

        void unlink() noexcept {
            if (!is_linked()) return;
            by_begin.unlink();
            by_end.unlink();
        }

        AddressRange range;
        const void* group = nullptr;  ///< For `find_overlap_outside`.
        TreeHook by_begin;
        TreeHook by_end;
    };

    void add(Entry& entry) noexcept {
        if (by_begin_.empty()) bounds_ = entry.range;
        bounds_ = {std::min(bounds_.begin, entry.range.begin), std::max(bounds_.end, entry.range.end)};
        by_begin_.insert(entry);
        by_end_.insert(entry);
    }

    /// Some entry that overlaps `range`, or null.
    ///
    /// It is enough to try two of each class: the last that begins before the end of `range`, and the first that ends
    /// after its beginning. If both miss it, then one that does not would cover both, and be too large for the class.
    const Entry* find_overlap(const AddressRange& range) const noexcept {
        if (!bounds_.overlaps(range)) return nullptr;
        for (auto first = by_begin_.begin(); first != by_begin_.end();) {
            const std::uintptr_t size_class = class_of(*first);
            const auto behind = by_begin_.lower_bound({size_class, range.end, 0, 0});
            if (behind != first && std::prev(behind)->range.overlaps(range)) return &*std::prev(behind);
            const auto ending = by_end_.upper_bound({size_class, range.begin});
            if (ending != by_end_.end() && ending->range.overlaps(range)) return &*ending;
            first = by_begin_.lower_bound({size_class + 1, 0, 0, 0});
        }
        return nullptr;
    }

    /// The same among the entries that are not of `group`. This also takes a step for each entry near `range`, but only
    /// one for all that have the same range and group.
    const Entry* find_overlap_outside(const void* group, const AddressRange& range) const noexcept {
        for (auto at = by_begin_.begin(); at != by_begin_.end();) {
            const std::uintptr_t size_class = class_of(*at);
            const std::uintptr_t reach = std::min(range.begin, 2 * (at->range.end - at->range.begin));
            for (at = by_begin_.lower_bound({size_class, range.begin - reach, 0, 0});
                 at != by_begin_.end() && class_of(*at) == size_class && at->range.begin < range.end;
                 at = by_begin_.upper_bound(BeginKey()(*at))) {
                if (at->group != group && at->range.overlaps(range)) return &*at;
            }
            at = by_begin_.lower_bound({size_class + 1, 0, 0, 0});
        }
        return nullptr;
    }

private:
    static std::uintptr_t class_of(const Entry& entry) noexcept {
        return std::bit_width(entry.range.end - entry.range.begin);
    }

    struct BeginKey {
        using type = std::tuple<std::uintptr_t, std::uintptr_t, std::uintptr_t, std::uintptr_t>;
        type operator()(const Entry& entry) const noexcept {
            return {class_of(entry), entry.range.begin, entry.range.end, reinterpret_cast<std::uintptr_t>(entry.group)};
        }
    };

    struct EndKey {
        using type = std::pair<std::uintptr_t, std::uintptr_t>;
        type operator()(const Entry& entry) const noexcept { return {class_of(entry), entry.range.end}; }
    };

    Tree<Entry, &Entry::by_begin, BeginKey> by_begin_;
    Tree<Entry, &Entry::by_end, EndKey> by_end_;
    AddressRange bounds_;  // covers all entries
};

}  // namespace tutti::detail
