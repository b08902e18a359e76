#include "cli/trace/delays.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tutti::detail::summary {

void Delays::charge_last(std::span<const Part> parts) {
    const Part& last = *std::ranges::max_element(parts, {}, &Part::begin);
    charge(last.rank, parts, last.begin);
}

void Delays::charge_absent(int rank, std::span<const Part> parts) {
    charge(rank, parts, std::numeric_limits<double>::infinity());
}

void Delays::charge(int rank, std::span<const Part> parts, double arrival) {
    bool has_delayed = false;
    for (const Part& part : parts) {
        const double end = std::min(arrival, part.end);
        const bool has_not_needed_it = part.end <= arrival && !std::isinf(arrival);
        if (has_not_needed_it || part.rank == rank || end <= part.begin) continue;
        stretches_[{rank, part.rank}].emplace_back(part.begin, end);
        has_delayed = true;
    }
    if (has_delayed) ++lapses_[rank];
}

void Delays::take_over(Delays other) {
    for (const auto& [rank, count] : other.lapses_) lapses_[rank] += count;
    stretches_.merge(other.stretches_);
    for (const auto& [ranks, more] : other.stretches_)
        stretches_[ranks].insert(stretches_[ranks].end(), more.begin(), more.end());
}

void Delays::add_to(std::map<int, RankTally>& ranks) && {
    for (const auto& [rank, count] : lapses_) ranks[rank].came_last += count;
    for (auto& [pair, stretches] : stretches_) {
        std::ranges::sort(stretches);
        double reached = stretches.front().first;
        for (const auto& [begin, end] : stretches) {
            if (end <= reached) continue;
            ranks[pair.first].caused += end - std::max(begin, reached);
            reached = end;
        }
    }
}

}  // namespace tutti::detail::summary
