#include "train/trainer/stepper.hpp"

#include <tutti/detail/device_arithmetic.hpp>

#include <algorithm>

#include "train/trainer/numbers.hpp"

namespace tutti::train::detail {

void Stepper::check_report(const ParameterEntry& entry, bool is_sparse) const {
    context_.registry.check_owns(entry);
    if (entry.sparse.has_value() != is_sparse) {
        throw_invalid("parameter {} is {}sparse, so report it {} indices and rows", quote(entry.name),
                      is_sparse ? "not " : "", is_sparse ? "without" : "with");
    }
    if (entry.is_reported)
        throw_invalid("the gradient of {} was reported twice in one pass; await step() after each", quote(entry.name));
}

void Stepper::ready(ParameterEntry& entry) {
    const auto hold = context_.gate.lock("ready");
    check_report(entry, false);
    take_report(entry);
}

void Stepper::ready(ParameterEntry& entry, std::span<const std::int64_t> indices, ConstBuffer rows) {
    const auto hold = context_.gate.lock("ready");
    check_report(entry, true);
    SparseRows& held = *entry.sparse;
    if (rows.type() != held.type || rows.count() != indices.size() * held.row_length) {
        throw_invalid("{} rows of {} are {} {} elements, not {} {}", indices.size(), quote(entry.name),
                      indices.size() * held.row_length, name_of(held.type), rows.count(), name_of(rows.type()));
    }
    const std::size_t row_count = entry.value.shape().extents().front();
    for (const std::int64_t index : indices) {
        if (index < 0 || static_cast<std::size_t>(index) >= row_count)
            throw_invalid("parameter {} has {} rows, and none with the index {}", quote(entry.name), row_count, index);
    }
    if (!entry.holds_gradient) held.indices.clear();
    held.append(indices, rows);
    take_report(entry);
}

/// An adapter may make several backward passes, so the buckets of any other parameters then wait for the step.
void Stepper::take_report(ParameterEntry& entry) {
    entry.is_reported = entry.holds_gradient = true;
    if (!is_last_pass()) return;
    Reducer::complete(entry);
    Reducer& reducer = context_.layout->reducer_of(entry);
    const bool has_adapter = context_.adapter != nullptr;
    if (!reducer.is_next_bucket_full() || (has_adapter && !entry.is_reduced_in_backward)) return;
    // Joined members start their buckets once they have the announcement. A classifier may announce other calls first.
    if (has_adapter || context_.shard == nullptr)
        context_.announcements.start(announcement_for(has_adapter ? Intent::reduce : Intent::step));
    reducer.launch_full_buckets();
}

bool Stepper::reduces_in_backward() {
    const auto hold = context_.gate.lock("backward");
    return is_last_pass() && !context_.local_sgd;
}

void Stepper::reduce_in_backward() {
    const CallGate::Scope scope(context_.gate, "backward");
    Reducer& reducer = context_.layout->backward_reducer();
    run_blocking(context_.gate.fail_together(reduce(reducer, Intent::reduce, WaitMode::blocks)));
    is_reduced_ = has_reduced_ = true;
}

bool Stepper::has_reports() const noexcept {
    return std::ranges::any_of(context_.registry.entries(), &ParameterEntry::is_reported);
}

Announcement Stepper::announcement_for(Intent intent, bool flag) const noexcept {
    const bool has_pass = has_data_ || intent == Intent::step || intent == Intent::reduce;
    const bool shares_rates = intent == Intent::step && context_.adapter != nullptr && !context_.local_sgd;
    return {.steps = context_.steps,
            .rates = shares_rates ? context_.adapter->digest_of_rates() : 0,
            .intent = intent,
            .has_data = context_.local_sgd ? context_.local_sgd->has_unaveraged_steps(context_.steps) : has_pass,
            .has_reduced = has_reduced_,
            .flag = flag};
}

Task<> Stepper::announce(Intent intent, bool flag, WaitMode mode) {
    return context_.gate.fail_together(context_.announcements.exchange(announcement_for(intent, flag), mode));
}

/// Once this member's own gradients have counted, it adds zeros to the further passes.
Task<Announcement> Stepper::announce_after_reductions(Intent intent, bool flag) {
    while (true) {
        co_await announce(intent, flag);
        const Announcement others = context_.announcements.outcome();
        if (others.intent != Intent::reduce) co_return others;
        if (is_reduced_) context_.layout->backward_reducer().discard_gradients();
        co_await reduce(context_.layout->backward_reducer(), std::nullopt);
        is_reduced_ = true;
        has_reduced_ = false;
    }
}

/// An `intent` is one that is still to be announced. The announcement travels beside the buckets.
Task<> Stepper::reduce(Reducer& reducer, std::optional<Intent> intent, WaitMode mode) {
    if (intent) context_.announcements.start(announcement_for(*intent));
    reducer.launch_all();
    std::exception_ptr error;
    if (intent) co_await keeping_first_error(announce(*intent, false, mode), error);
    co_await keeping_first_error(reducer.finish(context_.announcements.by_rank(), mode), error);
    if (error) std::rethrow_exception(error);
}

Task<> Stepper::step(StepReport report) {
    const CallGate::Scope scope(context_.gate, "step");
    if (context_.strategy.adaptive && !(report.learning_rate > 0))
        throw_invalid("the strategy is adaptive, so step() needs the loss and a positive learning rate");
    co_await context_.gate.fail_together(end_pass(report));
}

/// Only a sharded classifier needs the joined members in every pass.
Task<> Stepper::end_pass(StepReport report) {
    const bool is_last = is_last_pass();
    has_data_ = true;
    if (context_.adapter != nullptr) context_.adapter->end_pass(is_last);
    const bool announces = context_.shard != nullptr || (context_.adapter != nullptr && is_last && !context_.local_sgd);
    if (announces) {
        const Intent intent = is_last ? Intent::step : Intent::end_pass;
        const bool has_shard_gradient = context_.shard != nullptr && context_.shard->is_reported;
        co_await announce_after_reductions(intent, has_shard_gradient);
    }
    count_pass();
    if (!is_last) co_return;
    co_await finish_step(announces);
    if (!context_.local_sgd || !context_.local_sgd->is_due(context_.steps)) co_return;
    Announcement own = announcement_for(Intent::step);
    own.report = report;
    co_await context_.announcements.exchange(own, WaitMode::suspends);
    co_await average_parameters();
}

void Stepper::count_pass() noexcept {
    for (ParameterEntry& entry : context_.registry.entries()) entry.is_reported = false;
    ++passes_;
}

Task<> Stepper::finish_step(bool has_announced) {
    const bool is_local = context_.local_sgd.has_value();
    if (context_.adapter != nullptr && !is_local) co_await finish_backward();
    std::optional<Intent> intent;
    if (!has_announced && !is_local) intent = Intent::step;
    co_await reduce(context_.layout->step_reducer(), intent);
    if (context_.shard != nullptr && context_.strategy.op == Op::average) {
        const std::ptrdiff_t active = std::ranges::count_if(context_.announcements.by_rank(), &Announcement::has_data);
        scale(*context_.shard->gradient, 1 / divisor_for(context_.strategy, active, context_.control.size()));
    }

    bool updates = true;
    if (check_.is_needed()) updates = co_await check_.run(context_.steps + 1, !context_.is_uniform && !is_local);
    await_kernels();
    if (updates) update_(context_.steps + 1);
    if (updates || is_local) ++context_.steps;  // local SGD schedules its averaging by this count
    forget_step();
}

/// The update may read a gradient on any stream.
void Stepper::await_kernels() const {
    std::vector<ConstBuffer> on_device;
    for (const ParameterEntry& entry : context_.registry.entries()) {
        if (entry.gradient && entry.gradient->on_device()) on_device.emplace_back(*entry.gradient);
    }
    if (!on_device.empty()) tutti::detail::device_arithmetic::await_streams(on_device);
}

/// The program may have changed the combined gradients, for example by clipping them. Members that had no part in that
/// get the result from one that did.
Task<> Stepper::finish_backward() {
    const auto has_result = [](const Announcement& member) { return member.has_data && member.has_reduced; };
    const std::span<const Announcement> members = context_.announcements.by_rank();
    const auto source = static_cast<int>(std::ranges::find_if(members, has_result) - members.begin());
    const bool has_source = source < context_.control.size();
    Reducer& reducer = context_.layout->backward_reducer();
    if (!is_reduced_) co_await reduce(reducer, std::nullopt);
    if (has_source && !std::ranges::all_of(members, has_result)) co_await reducer.broadcast(context_.control, source);
    const int root = has_source ? source : context_.last_active_member();
    co_await context_.adapter->broadcast_buffers(context_.control, root);
}

void Stepper::forget_step() noexcept {
    for (ParameterEntry& entry : context_.registry.entries()) entry.holds_gradient = false;
    passes_ = 0;
    has_data_ = is_reduced_ = has_reduced_ = false;
}

Task<> Stepper::average_parameters() {
    context_.steps = co_await context_.local_sgd->average(context_.announcements.by_rank());
    if (context_.adapter != nullptr)
        co_await context_.adapter->broadcast_buffers(context_.control, context_.last_active_member());
}

}  // namespace tutti::train::detail
