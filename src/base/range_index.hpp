#pragma once

#include <boost/intrusive/set.hpp>

#include <bit>
#include <cstdint>
#include <utility>

#include "base/address_range.hpp"

namespace tutti::detail {

/// Finds out whether a range overlaps any of many, which may overlap each other. It allocates nothing, and takes
/// logarithmic time for each *class* of ranges that it has. The sizes in a class have the same highest bit.
class RangeIndex {
    using Hook = boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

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
        Hook by_begin;
        Hook by_end;
    };

    void add(Entry& entry) noexcept {
        by_begin_.insert(entry);
        by_end_.insert(entry);
    }

    /// It is enough to try two of each class: the last that begins before the end of `range`, and the first that ends
    /// after its beginning. If both miss it, then one that does not would cover both, and be too large for the class.
    bool overlaps(const AddressRange& range) const noexcept {
        for (auto first = by_begin_.begin(); first != by_begin_.end();) {
            const std::uintptr_t size_class = class_of(*first);
            const auto behind = by_begin_.lower_bound({size_class, range.end});
            if (behind != first && std::prev(behind)->range.overlaps(range)) return true;
            const auto ending = by_end_.upper_bound({size_class, range.begin});
            if (ending != by_end_.end() && ending->range.overlaps(range)) return true;
            first = by_begin_.lower_bound({size_class + 1, 0});
        }
        return false;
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

    template <Hook Entry::* Member, std::uintptr_t AddressRange::* Bound>
    using Tree = boost::intrusive::multiset<Entry, boost::intrusive::member_hook<Entry, Hook, Member>,
                                            boost::intrusive::key_of_value<KeyOf<Bound>>,
                                            boost::intrusive::constant_time_size<false>>;

    Tree<&Entry::by_begin, &AddressRange::begin> by_begin_;
    Tree<&Entry::by_end, &AddressRange::end> by_end_;
};

}  // namespace tutti::detail
