#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "base/address_range.hpp"
#include "base/tree.hpp"

namespace tutti::detail {

/// Finds out whether a range overlaps any of many, which may overlap each other. It allocates nothing, and takes
/// logarithmic time for each *class* of ranges that it has. The sizes in a class have the same highest bit.
class RangeIndex {
public:
    /// `range` must not change while it is in an index.
    struct Entry {
        bool is_linked() const noexcept { return by_begin.is_linked(); }

        void unlink() noexcept {
            if (!is_linked()) return;
            by_begin.unlink();
            by_end.unlink();
        }

        AddressRange range;
        TreeHook by_begin;
        TreeHook by_end;
    };

    void add(Entry& entry) noexcept {
        by_begin_.insert(entry);
        by_end_.insert(entry);
    }

    bool overlaps(const AddressRange& range) const noexcept { return find_overlap(range) != nullptr; }

    /// Some entry that overlaps `range`, or null.
    ///
    /// It is enough to try two of each class: the last that begins before the end of `range`, and the first that ends
    /// after its beginning. If both miss it, then one that does not would cover both, and be too large for the class.
    const Entry* find_overlap(const AddressRange& range) const noexcept {
        for (auto first = by_begin_.begin(); first != by_begin_.end();) {
            const std::uintptr_t size_class = class_of(*first);
            const auto behind = by_begin_.lower_bound({size_class, range.end});
            if (behind != first && std::prev(behind)->range.overlaps(range)) return &*std::prev(behind);
            const auto ending = by_end_.upper_bound({size_class, range.begin});
            if (ending != by_end_.end() && ending->range.overlaps(range)) return &*ending;
            first = by_begin_.lower_bound({size_class + 1, 0});
        }
        return nullptr;
    }

private:
    static std::uintptr_t class_of(const Entry& entry) noexcept {
        return std::bit_width(entry.range.end - entry.range.begin);
    }

    template <std::uintptr_t AddressRange::* Bound>
    struct KeyOf {
        using type = std::pair<std::uintptr_t, std::uintptr_t>;
        type operator()(const Entry& entry) const noexcept { return {class_of(entry), entry.range.*Bound}; }
    };

    Tree<Entry, &Entry::by_begin, KeyOf<&AddressRange::begin>> by_begin_;
    Tree<Entry, &Entry::by_end, KeyOf<&AddressRange::end>> by_end_;
};

}  // namespace tutti::detail
