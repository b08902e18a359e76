#include "collectives/operations/group_checks.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tutti::detail {

namespace {

struct Stretch {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    std::size_t pair = 0;
    bool is_written = false;
};

Stretch stretch_of(const View& buffer, std::size_t pair, bool is_written) noexcept {
    const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data);
    return {begin, begin + bytes_in(buffer), pair, is_written};
}

}  // namespace

void check_pairs_apart(std::span<const View> inputs, std::span<const View> outputs) {
    std::vector<Stretch> stretches;
    stretches.reserve(2 * inputs.size());
    for (std::size_t pair = 0; pair < inputs.size(); ++pair) {
        const Stretch in = stretch_of(inputs[pair], pair, false);
        const Stretch out = stretch_of(outputs[pair], pair, true);
        if (std::max(in.begin, out.begin) < std::min(in.end, out.end)) {  // in place
            stretches.push_back({std::min(in.begin, out.begin), std::max(in.end, out.end), pair, true});
            continue;
        }
        if (in.begin < in.end) stretches.push_back(in);
        if (out.begin < out.end) stretches.push_back(out);
    }
    if (!std::ranges::is_sorted(stretches, {}, &Stretch::begin)) std::ranges::sort(stretches, {}, &Stretch::begin);

    Stretch last_used;  // of those before, the one that ends last
    Stretch last_written;
    for (const Stretch& stretch : stretches) {
        const Stretch& rival = stretch.is_written ? last_used : last_written;
        if (stretch.begin < rival.end) {
            refuse("passed a group whose buffers {} and {} overlap", std::min(rival.pair, stretch.pair),
                   std::max(rival.pair, stretch.pair));
        }
        if (stretch.end > last_used.end) last_used = stretch;
        if (stretch.is_written) last_written = stretch;
    }
}

}  // namespace tutti::detail
