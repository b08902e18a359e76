#include "cli/trace/delays.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tutti::detail::summary {

namespace {

using Stretch = std::pair<double, double>;

/// The same time, in ascending stretches that do not overlap.
std::vector<Stretch> united(std::vector<Stretch> stretches) {
    std::ranges::sort(stretches);
    std::vector<Stretch> apart;
    for (const auto& [begin, end] : stretches) {
        if (end <= begin) continue;
        if (apart.empty() || begin > apart.back().second) apart.emplace_back(begin, end);
        apart.back().second = std::max(apart.back().second, end);
    }
    return apart;
}

/// Says in logarithmic time how long a rank had waited by some moment.
class WaitedTime {
public:
    explicit WaitedTime(std::vector<Stretch> waits) : waits_(united(std::move(waits))) {
        for (const auto& [begin, end] : waits_) before_.push_back(before_.back() + (end - begin));
    }

    double until(double time) const {
        const auto next = std::ranges::upper_bound(waits_, time, {}, &Stretch::second);
        const double ended = before_[static_cast<std::size_t>(next - waits_.begin())];
        return next == waits_.end() ? ended : ended + std::max(0.0, time - next->first);
    }

private:
    std::vector<Stretch> waits_;
    std::vector<double> before_{0.0};  // the length of the waits before each
};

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
    std::map<int, WaitedTime> waited;
    for (auto& [rank, waits] : waits_) {
        for (const auto& [begin, end] : waits) ranks[rank].waited += end - begin;
        waited.try_emplace(rank, std::move(waits));
    }
    for (auto& [pair, stretches] : stretches_) {
        const auto waiting = waited.find(pair.second);
        if (waiting == waited.end()) continue;
        for (const auto& [begin, end] : united(std::move(stretches)))
            ranks[pair.first].caused += waiting->second.until(end) - waiting->second.until(begin);
    }
}

}  // namespace tutti::detail::summary
