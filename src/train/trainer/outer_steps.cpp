#include "train/trainer/outer_steps.hpp"

#include <algorithm>

#include "train/checkpoint/tensor.hpp"
#include "train/trainer/local_sgd.hpp"
#include "train/trainer/master_weights.hpp"
#include "train/trainer/numbers.hpp"
#include "train/trainer/strategy_checks.hpp"

namespace tutti::train::detail {

OuterSteps::OuterSteps(const Strategy& strategy, std::deque<ParameterEntry>& entries, Announcements& announcements)
    : strategy_(strategy), announcements_(announcements) {
    std::size_t count = 0;
    for (ParameterEntry& entry : entries) {
        if (entry.is_local) continue;
        entries_.push_back(&entry);
        count += entry.value.count();
    }
    shared_.resize(count);
    momentum_.resize(count);
    if (quantized_bits(strategy) > 0) residual_.resize(count);
    changes_.resize((count + strategy.fragments - 1) / strategy.fragments);
    correction_.resize(changes_.size());
}

template <class Visit>
void OuterSteps::for_each_part(std::size_t begin, std::span<float> row, Visit visit) const {
    std::size_t start = 0;
    for (const ParameterEntry* entry : entries_) {
        const std::size_t first = std::max(start, begin);
        const std::size_t end = std::min(start + entry->value.count(), begin + row.size());
        if (first < end)
            visit(*entry, entry->weights.slice(first - start, end - first), row.subspan(first - begin, end - first));
        start += entry->value.count();
    }
}

void OuterSteps::read_weights(std::size_t begin, std::span<float> to) const {
    for_each_part(begin, to, [](const ParameterEntry& /*entry*/, const Buffer& weights, std::span<float> floats) {
        convert_anywhere(floats, weights);
    });
}

void OuterSteps::write_weights(std::size_t begin, std::span<float> from) const {
    for_each_part(begin, from, [](const ParameterEntry& entry, const Buffer& weights, std::span<float> floats) {
        convert_anywhere(weights, floats);
        round_master_weights(entry);
    });
}

void OuterSteps::resume_at(std::int64_t steps) {
    schedule_[next_fragment] %= strategy_.fragments;
    if (has_state_[0] != 0) return;
    std::ranges::fill(momentum_, 0);
    own_ = {};
    restart(steps);
}

void OuterSteps::restart(std::int64_t steps) {
    schedule_ = {steps, steps, 0};
    begin_step(steps);
}

void OuterSteps::begin_step(std::int64_t steps) {
    if (steps != schedule_[last_restart]) return;
    for (const ParameterEntry* entry : entries_) adopt_changed_weights(*entry);
    read_weights(0, shared_);
}

Share OuterSteps::next_elements() const noexcept {
    const auto start_of = [&](std::size_t fragment) { return shared_.size() * fragment / strategy_.fragments; };
    const auto fragment = static_cast<std::size_t>(schedule_[next_fragment]);
    return {start_of(fragment), start_of(fragment + 1) - start_of(fragment)};
}

std::uint64_t OuterSteps::digest() const noexcept {
    const auto [begin, count] = next_elements();
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(shared_.data() + begin), count * sizeof(float)});
}

std::int64_t OuterSteps::next_send() const noexcept {
    const std::int64_t period = strategy_.period.value_or(default_period);
    return schedule_[period_start] + (schedule_[next_fragment] + 1) * period / strategy_.fragments;
}

bool OuterSteps::has_unsent_steps() const noexcept {
    const std::int64_t last_send = next_send() - strategy_.period.value_or(default_period);
    return own_[last_own_step] > std::max(last_send, schedule_[last_restart]);
}

void OuterSteps::send(std::int64_t steps) {
    const auto begin = static_cast<std::int64_t>(next_elements().offset);
    const auto count = static_cast<std::int64_t>(next_elements().count);
    const bool contributes = has_unsent_steps();
    own_ = {own_[last_own_step], steps, begin, count};
    schedule_[next_fragment] = (schedule_[next_fragment] + 1) % strategy_.fragments;
    if (schedule_[next_fragment] == 0) schedule_[period_start] = steps;

    read_weights(begin, std::span(correction_).first(count));
    const std::span changes = std::span(changes_).first(count);
    for (std::int64_t index = 0; index < count; ++index)
        changes[index] = contributes ? shared_[begin + index] - correction_[index] : 0;

    const ProcessSet& set = entries_.front()->sharer_set->set;
    const std::string_view name = "the changes of the weights";
    const std::chrono::milliseconds timeout = timeout_for_period(set, strategy_);
    if (residual_.empty()) {
        summed_ = set.allreduce(changes, {.name = name, .timeout = timeout});
    } else {
        summed_ = set.allreduce_quantized(changes, std::span(residual_).subspan(begin, count),
                                          {.bits = quantized_bits(strategy_), .name = name, .timeout = timeout});
    }
}

Task<> OuterSteps::receive() {
    if (!summed_.valid()) co_return;
    co_await announcements_.finish();
    co_await summed_;
    const std::span<const Announcement> members = announcements_.by_rank();
    const auto other = std::ranges::adjacent_find(members, std::not_equal_to(), &Announcement::shared_weights);
    if (other != members.end()) {
        const std::vector<int>& ranks = entries_.front()->sharer_set->set.members();
        const std::vector<int> pair{ranks[other - members.begin()], ranks[other - members.begin() + 1]};
        throw Error(Errc::mismatch,
                    fmt::format("ranks {} and {} have begun local SGD from different weights; after start() or "
                                "join(), set the weights alike on all members",
                                pair[0], pair[1]),
                    pair);
    }
    const std::ptrdiff_t workers = std::ranges::count_if(members, &Announcement::has_data);
    const auto weight = static_cast<float>(1 / static_cast<double>(std::max<std::ptrdiff_t>(workers, 1)));
    const auto rate = static_cast<float>(strategy_.outer->rate);
    const auto inertia = static_cast<float>(strategy_.outer->momentum);
    for (std::int64_t index = 0; index < own_[sent_count]; ++index) {
        const float change = changes_[index] * weight;
        float& momentum = momentum_[own_[sent_begin] + index];
        float& shared = shared_[own_[sent_begin] + index];
        momentum = inertia * momentum + change;
        shared -= rate * (change + inertia * momentum);
        correction_[index] = shared - correction_[index];
    }
}

void OuterSteps::apply() {
    const std::int64_t begin = own_[sent_begin];
    const std::int64_t count = std::exchange(own_[sent_count], 0);
    if (own_[last_own_step] <= own_[sent_step]) return write_weights(begin, std::span(shared_).subspan(begin, count));
    const std::span weights = std::span(changes_).first(count);
    read_weights(begin, weights);
    add(weights, std::span(correction_).first(count));
    write_weights(begin, weights);
}

/// All of it is optional, so that a run can go on from a checkpoint of `Mode::allreduce`.
void OuterSteps::add_to(Checkpoint& checkpoint) {
    const std::string prefix = fmt::format("{}the outer optimiser/", tutti::detail::checkpoint::trainer_prefix);
    std::size_t begin = 0;
    for (const ParameterEntry* entry : entries_) {
        const auto part_of = [&](std::vector<float>& row) {
            return Buffer(std::span(row).subspan(begin, entry->value.count()), entry->value.shape());
        };
        checkpoint.add(prefix + "shared weights/" + entry->name, part_of(shared_));
        checkpoint.add(prefix + "momentum/" + entry->name, part_of(momentum_));
        if (!residual_.empty()) {
            checkpoint.add_own(fmt::format("{}changes/{}", tutti::detail::checkpoint::feedback_prefix, entry->name),
                               part_of(residual_));
        }
        begin += entry->value.count();
    }
    checkpoint.add(prefix + "is there", has_state_);
    checkpoint.add(prefix + "schedule", schedule_);
    checkpoint.add_own(prefix + "the last fragment", own_);
    checkpoint.add_own(prefix + "a correction as long as the strategy's `fragments`", correction_);
}

}  // namespace tutti::train::detail
