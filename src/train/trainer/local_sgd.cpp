#include "train/trainer/local_sgd.hpp"

#include <tutti/cuda.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <cmath>

namespace tutti::train::detail {

LocalSgd::LocalSgd(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Layout& layout)
    : set_(set),
      strategy_(strategy),
      entries_(entries),
      layout_(layout),
      schedule_{0, strategy.period.value_or(default_period)} {}

bool LocalSgd::is_due(std::int64_t step) const noexcept {
    if (step <= strategy_.warm_up) return true;
    if (!strategy_.adaptive) return step - schedule_[last_averaging] >= strategy_.period.value_or(default_period);
    return step == 1 || step - schedule_[last_averaging] >= schedule_[period];  // the first sets the baseline
}

Task<bool> LocalSgd::average(std::int64_t& step, StepReport report, bool goes_on) {
    const std::array own{Standing{step, report, goes_on ? 1 : 0}};
    std::vector<Standing> standings(set_.members().size());
    co_await set_.allgather(own, standings, {.name = "local SGD"});
    co_await average_parameters(standings);
    if (strategy_.adaptive) adapt(standings);
    step = schedule_[last_averaging] = std::ranges::max(standings, {}, &Standing::step).step;
    co_return std::ranges::any_of(standings, &Standing::goes_on);
}

/// The averages go to the gradients' storage first, so that a failure leaves the parameters as they were.
Task<> LocalSgd::average_parameters(std::span<const Standing> standings) {
    const bool adds = has_worked(standings[set_.rank()]);
    std::vector<Future<>> averages;
    std::vector<const Entry*> averaged;
    for (const Team& team : layout_.teams()) {
        const int workers = team.count([&](int rank) { return has_worked(standings[rank]); });
        if (workers == 0) continue;
        std::vector<Buffer> ins;
        std::vector<Buffer> outs;
        for (const Entry& entry : entries_) {
            if (entry.team != &team) continue;
            averaged.push_back(&entry);
            outs.push_back(entry.gradient->slice(0, entry.value.count()));
            ins.push_back(adds ? entry.value.slice(0, entry.value.count()) : outs.back());
            if (!adds) cuda::clear(outs.back());
        }
        const double postscale = static_cast<double>(team.set.size()) / workers;
        averages.push_back(
            team.set.allreduce_grouped(ins, outs, {.op = Op::average, .postscale = postscale, .name = "parameters"}));
    }
    co_await when_all(averages);
    for (const Entry* entry : averaged) cuda::copy(entry->value, *entry->gradient);
}

void LocalSgd::adapt(std::span<const Standing> standings) noexcept {
    constexpr double longest_period = 16;
    double loss = 0;
    double rate = 0;
    double count = 0;
    for (const Standing& standing : standings) {
        if (standing.goes_on == 0) continue;
        loss += standing.report.loss;
        rate += standing.report.learning_rate;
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
}

}  // namespace tutti::train::detail
