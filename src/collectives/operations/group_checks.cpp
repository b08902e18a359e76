#include "collectives/operations/group_checks.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tutti::detail {

namespace {

struct AddressRange {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    std::size_t pair = 0;
    bool is_written = false;
};

AddressRange range_of(const View& buffer, std::size_t pair, bool is_written) noexcept {
    const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data);
    return {begin, begin + bytes_in(buffer), pair, is_written};
}

}  // namespace

void check_pairs_apart(std::span<const View> inputs, std::span<const View> outputs) {
    std::vector<AddressRange> ranges;
    ranges.reserve(2 * inputs.size());
    for (std::size_t pair = 0; pair < inputs.size(); ++pair) {
        const AddressRange in = range_of(inputs[pair], pair, false);
        const AddressRange out = range_of(outputs[pair], pair, true);
        if (std::max(in.begin, out.begin) < std::min(in.end, out.end)) {  // in place
            ranges.push_back({std::min(in.begin, out.begin), std::max(in.end, out.end), pair, true});
            continue;
        }
        if (in.begin < in.end) ranges.push_back(in);
        if (out.begin < out.end) ranges.push_back(out);
    }
    if (!std::ranges::is_sorted(ranges, {}, &AddressRange::begin)) std::ranges::sort(ranges, {}, &AddressRange::begin);

    AddressRange last_used;  // of those before, the one that ends last
    AddressRange last_written;
    for (const AddressRange& range : ranges) {
        const AddressRange& earlier = range.is_written ? last_used : last_written;
        if (range.begin < earlier.end) {
            refuse("passed a group whose buffers {} and {} overlap", std::min(earlier.pair, range.pair),
                   std::max(earlier.pair, range.pair));
        }
        if (range.end > last_used.end) last_used = range;
        if (range.is_written) last_written = range;
    }
}

}  // namespace tutti::detail
