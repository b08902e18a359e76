#include "collectives/operations/group_checks.hpp"

#include <algorithm>
#include <vector>

namespace tutti::detail {

void check_pairs_apart(std::span<const View> inputs, std::span<const View> outputs) {
    std::vector<UsedRange> ranges;
    ranges.reserve(2 * inputs.size());
    for (std::size_t pair = 0; pair < inputs.size(); ++pair) {
        const AddressRange in = addresses_of(inputs[pair]);
        const AddressRange out = addresses_of(outputs[pair]);
        if (in.overlaps(out)) {  // in place
            ranges.push_back({{std::min(in.begin, out.begin), std::max(in.end, out.end)}, pair, true});
            continue;
        }
        if (!in.empty()) ranges.push_back({in, pair, false});
        if (!out.empty()) ranges.push_back({out, pair, true});
    }
    if (!std::ranges::is_sorted(ranges, {}, &AddressRange::begin)) std::ranges::sort(ranges, {}, &AddressRange::begin);

    UsedRange last_used;  // of those before, the one that ends last
    UsedRange last_written;
    for (const UsedRange& range : ranges) {
        const UsedRange& earlier = range.is_written ? last_used : last_written;
        if (range.begin < earlier.end) {
            refuse("passed a group whose buffers {} and {} overlap", std::min(earlier.index, range.index),
                   std::max(earlier.index, range.index));
        }
        if (range.end > last_used.end) last_used = range;
        if (range.is_written) last_written = range;
    }
}

}  // namespace tutti::detail
