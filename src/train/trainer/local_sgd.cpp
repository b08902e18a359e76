#include "train/trainer/local_sgd.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "train/trainer/master_weights.hpp"

namespace tutti::train::detail {

namespace {

/// What a member contributes, in the place where the average goes to.
Buffer input_for_average(const Buffer& value, const Buffer& average, bool adds) {
    if (adds && value.on_device() == average.on_device()) return value;
    if (adds) {
        tutti::detail::device_memory::copy(value, average);
    } else {
        tutti::detail::device_memory::clear(average);
    }
    return average;
}

}  // namespace

std::chrono::milliseconds timeout_for_period(const ProcessSet& set, const Strategy& strategy) noexcept {
    const int steps = strategy.mode == Mode::local_sgd ? strategy.period.value_or(default_period) : 1;
    return set.timeout() < forever / steps ? set.timeout() * steps : forever;
}

LocalSgd::LocalSgd(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries,
                   const GradientLayout& layout, bool has_subsets)
    : rank_(set.rank()),
      strategy_(strategy),
      entries_(entries),
      layout_(layout),
      schedule_{0, strategy.period.value_or(default_period)},
      size_marker_(has_subsets ? set.size() : 0) {}

bool LocalSgd::is_due(std::int64_t steps) const noexcept {
    if (steps <= strategy_.warm_up) return true;
    if (strategy_.outer) return false;  // its steps take the place of the averaging
    if (!strategy_.adaptive) return steps - schedule_[last_averaging] >= strategy_.period.value_or(default_period);
    return steps == 1 || steps - schedule_[last_averaging] >= schedule_[period];  // the first sets the baseline
}

Task<std::int64_t> LocalSgd::average(std::span<const Announcement> announcements) {
    co_await average_parameters(announcements);
    if (strategy_.adaptive) adapt(announcements);
    schedule_[last_averaging] = std::ranges::max(announcements, {}, &Announcement::steps).steps;
    co_return schedule_[last_averaging];
}

/// The averages go to the gradients' storage first, so that a failure leaves the parameters as they were.
Task<> LocalSgd::average_parameters(std::span<const Announcement> announcements) {
    const bool adds = announcements[rank_].has_data;
    std::vector<Future<>> averages;
    std::vector<const ParameterEntry*> averaged;
    for (const SharerSet& sharer_set : layout_.sharer_sets()) {
        const int workers = sharer_set.count([&](int rank) { return announcements[rank].has_data; });
        if (workers == 0) continue;
        std::map<std::uint64_t, std::pair<std::vector<Buffer>, std::vector<Buffer>>> by_places;  // of one call each
        for (const ParameterEntry& entry : entries_) {
            if (entry.sharer_set != &sharer_set) continue;
            averaged.push_back(&entry);
            auto& [ins, outs] = by_places[entry.places];
            outs.push_back(entry.gradient->slice(0, entry.value.count()));
            ins.push_back(input_for_average(entry.weights.slice(0, entry.value.count()), outs.back(), adds));
        }
        const double postscale = static_cast<double>(sharer_set.set.size()) / workers;
        for (const auto& [places, buffers] : by_places) {
            averages.push_back(sharer_set.set.allreduce_grouped(
                buffers.first, buffers.second, {.op = Op::average, .postscale = postscale, .name = "parameters"}));
        }
    }
    co_await when_all(averages);
    for (const ParameterEntry* entry : averaged) {
        tutti::detail::device_memory::copy(*entry->gradient, entry->weights);
        round_master_weights(*entry);
        // The update may have cleared it, for the next pass to add to.
        tutti::detail::device_memory::clear(*entry->gradient);
    }
}

void LocalSgd::adapt(std::span<const Announcement> announcements) noexcept {
    const double longest_period = std::max(16, strategy_.period.value_or(default_period));
    double loss = 0;
    double rate = 0;
    double count = 0;
    for (const Announcement& announcement : announcements) {
        if (announcement.intent == Intent::join) continue;
        loss += announcement.report.loss;
        rate += announcement.report.learning_rate;
        ++count;
    }
    if (count == 0) return;
    if (baseline_[first_rate] == 0) {
        baseline_ = {loss / count, rate / count};
        return;
    }
    const double ratio = (loss / count / baseline_[first_loss]) * (baseline_[first_rate] / (rate / count));
    const double wanted = std::ceil(std::sqrt(ratio * strategy_.period.value_or(default_period)));
    schedule_[period] = std::isnan(wanted) ? 1 : static_cast<std::int64_t>(std::clamp(wanted, 1.0, longest_period));
}

void LocalSgd::add_to(Checkpoint& checkpoint) {
    checkpoint.add("local SGD/schedule", schedule_);
    checkpoint.add("local SGD/baseline", baseline_);
    // On another number of ranks a member could get its copy from a member of another set, so the shape refuses that.
    if (!size_marker_.empty()) checkpoint.add("local SGD with sets/number of ranks", size_marker_);
}

}  // namespace tutti::train::detail
