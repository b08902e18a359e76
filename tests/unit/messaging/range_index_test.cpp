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
    RangeIndex index;
    for (int turn = 0; turn < 100'000; ++turn) {
        RangeIndex::Entry& changed = entries.at(random() % entries.size());
        if (changed.is_linked()) {
            changed.unlink();
        } else {
            changed.range = any_range();
            index.add(changed);
        }
        const AddressRange range = any_range();
        const auto overlaps = [&](const RangeIndex::Entry& entry) {
            return entry.is_linked() && entry.range.overlaps(range);
        };
        REQUIRE(index.overlaps(range) == std::ranges::any_of(entries, overlaps));
    }
}

}  // namespace
}  // namespace tutti::detail
