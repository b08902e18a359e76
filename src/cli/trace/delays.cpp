#include "cli/trace/delays.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tutti::detail::summary {

namespace {

/// Of the time that lies in both. Each is sorted, and may overlap itself.
double common_length(std::span<const std::pair<double, double>> one, std::span<const std::pair<double, double>> other) {
    double length = 0;
    for (double reached = -std::numeric_limits<double>::infinity(); !one.empty() && !other.empty();) {
        if (other.front().second < one.front().second) std::swap(one, other);
        const double begin = std::max({one.front().first, other.front().first, reached});
        if (const double end = one.front().second; end > begin) {
            length += end - begin;
            reached = end;
        }
        one = one.subspan(1);
    }
    return length;
}

}  // namespace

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
        const bool has_not_needed_it = part.end < arrival && !std::isinf(arrival);
        if (has_not_needed_it || part.rank == rank || end <= part.begin) continue;
        stretches_[{rank, part.rank}].emplace_back(part.begin, end);
        has_delayed = true;
    }
    if (has_delayed) ++late_counts_[rank];
}

void Delays::take_over(Delays other) {
    for (const auto& [rank, count] : other.late_counts_) late_counts_[rank] += count;
    stretches_.merge(other.stretches_);
    for (const auto& [ranks, more] : other.stretches_)
        stretches_[ranks].insert(stretches_[ranks].end(), more.begin(), more.end());
}

void Delays::add_to(std::map<int, RankTally>& ranks) && {
    for (const auto& [rank, count] : late_counts_) ranks[rank].came_last += count;
    for (auto& [rank, waits] : waits_) {
        std::ranges::sort(waits);
        for (const auto& [begin, end] : waits) ranks[rank].waited += end - begin;
    }
    for (auto& [pair, stretches] : stretches_) {
        std::ranges::sort(stretches);
        ranks[pair.first].caused += common_length(stretches, waits_[pair.second]);
    }
}

}  // namespace tutti::detail::summary
