#include "base/range_index.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

namespace tutti::detail {
namespace {

TEST_CASE("a range index finds an overlap exactly when a search of all its ranges does") {
    const std::array<std::byte, 2048> memory{};
    std::mt19937 random(1);
    const auto any_range = [&] {
        return AddressRange::of(&memory.at(random() % 1024), random() % (1U << random() % 9));
    };
    std::array<RangeIndex::Entry, 48> entries;
    const std::array<char, 2> groups{};
    RangeIndex index;
    for (int turn = 0; turn < 100'000; ++turn) {
        RangeIndex::Entry& changed = entries.at(random() % entries.size());
        if (changed.is_linked()) {
            changed.unlink();
        } else {
            changed.range = random() % 4 == 0 ? entries.at(random() % entries.size()).range : any_range();
            changed.group = &groups.at(random() % 8 == 0 ? 1 : 0);
            index.add(changed);
        }
        const AddressRange range = any_range();
        const auto overlaps = [&](const RangeIndex::Entry& entry) {
            return entry.is_linked() && entry.range.overlaps(range);
        };
        const auto overlaps_outside = [&](const RangeIndex::Entry& entry) {
            return entry.group != groups.data() && overlaps(entry);
        };
        const RangeIndex::Entry* const any = index.find_overlap(range);
        REQUIRE((any != nullptr ? overlaps(*any) : std::ranges::none_of(entries, overlaps)));
        const RangeIndex::Entry* const outside = index.find_overlap_outside(groups.data(), range);
        REQUIRE((outside != nullptr ? overlaps_outside(*outside) : std::ranges::none_of(entries, overlaps_outside)));
    }
}

}  // namespace
}  // namespace tutti::detail
