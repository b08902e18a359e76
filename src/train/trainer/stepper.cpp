#include "train/trainer/stepper.hpp"

#include <tutti/detail/device.hpp>
#include <tutti/detail/device_arithmetic.hpp>

#include <algorithm>

#include "train/trainer/master_weights.hpp"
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
    if (!check_.loss_scale().is_known()) {
        throw_invalid(
            "the strategy scales the loss, but the loop has not asked for the present scale; multiply the "
            "loss by loss_scale() before each backward pass");
    }
}

void Stepper::ready(ParameterEntry& entry) {
    const auto hold = context_.gate.lock("ready");
    check_report(entry, false);
    if (entry.given_pass_gradient) entry.pass_gradient = {*entry.given_pass_gradient};
    if (entry.copies_gradient() && !entry.pass_gradient) {
        throw_invalid(
            "parameter {} is sharded or has master weights, so the memory of its gradient is lent for one "
            "pass; call gradient() in each pass, before ready()",
            quote(entry.name));
    }
    take_report(entry);
}

void Stepper::ready(ParameterEntry& entry, Buffer gradient) {
    const auto hold = context_.gate.lock("backward");
    check_report(entry, false);
    entry.pass_gradient = {gradient};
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

void Stepper::take_report(ParameterEntry& entry) {
    if (entry.pass_gradient && entry.gradient) {
        if (entry.holds_gradient) add(*entry.gradient, entry.pass_gradient->buffer);
        if (!entry.holds_gradient) convert(*entry.gradient, entry.pass_gradient->buffer);
    }
    entry.is_reported = entry.holds_gradient = true;
    const bool travels = is_last_pass() || (entry.division && context_.layout->reduces_each_pass());
    if (travels) Reducer::complete(entry);
    entry.end_loan();
    if (entry.given_pass_gradient)
        tutti::detail::device_memory::clear(*entry.given_pass_gradient);  // for loops that add
    if (travels) launch_if_full(entry);
}

/// Buckets start in one order on all members. So where some come first, all others wait for the step.
void Stepper::launch_if_full(ParameterEntry& entry) {
    Reducer& reducer = context_.layout->reducer_of(entry);
    const bool combines_now = context_.combines_in_backward();
    if (!reducer.is_next_bucket_full() || ((combines_now || context_.is_sharded()) && !entry.is_reduced_in_backward))
        return;
    // Joined members start their buckets once they have the announcement. A classifier may announce other calls first.
    if (combines_now) {
        context_.announcements.start(announcement_for(Intent::reduce));
    } else if (context_.shard == nullptr) {
        context_.announcements.start(announcement_for(is_last_pass() ? Intent::step : Intent::end_pass));
    }
    reducer.launch_full_buckets();
}

bool Stepper::reduces_in_backward() {
    const auto hold = context_.gate.lock("backward");
    return is_last_pass() && context_.combines_in_backward();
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
    bool has_data = has_data_ || intent == Intent::step || intent == Intent::end_pass || intent == Intent::reduce;
    if (context_.local_sgd) has_data = context_.local_sgd->has_unaveraged_steps(context_.steps);
    if (context_.outer) has_data = context_.outer->has_unsent_steps();
    const bool shares_rates = intent == Intent::step && context_.adapter != nullptr && !context_.local_sgd;
    return {.steps = context_.steps,
            .rates = shares_rates ? context_.adapter->digest_of_rates() : 0,
            .shared_weights = context_.outer ? context_.outer->digest() : 0,
            .intent = intent,
            .has_data = has_data,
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
Task<> Stepper::reduce(Reducer& reducer, std::optional<Intent> intent, WaitMode mode, bool is_last) {
    if (intent) context_.announcements.start(announcement_for(*intent));
    reducer.launch_all();
    std::exception_ptr error;
    if (intent) co_await keeping_first_error(announce(*intent, false, mode), error);
    co_await keeping_first_error(reducer.finish(context_.announcements.by_rank(), mode, is_last), error);
    if (error) std::rethrow_exception(error);
}

Task<> Stepper::step(StepReport report) {
    const CallGate::Scope scope(context_.gate, "step");
    if (context_.strategy.adaptive && !(report.learning_rate > 0))
        throw_invalid("the strategy is adaptive, so step() needs the loss and a positive learning rate");
    co_await context_.gate.fail_together(end_pass(report));
}

/// Only a sharded classifier and sharded gradients need the joined members in every pass.
Task<> Stepper::end_pass(StepReport report) {
    const bool is_last = is_last_pass();
    has_data_ = true;
    if (context_.adapter != nullptr) context_.adapter->end_pass(is_last);
    const bool announces = context_.shard != nullptr || (context_.combines_in_backward() && is_last);
    if (announces) {
        const Intent intent = is_last ? Intent::step : Intent::end_pass;
        const bool has_shard_gradient = context_.shard != nullptr && context_.shard->is_reported;
        co_await announce_after_reductions(intent, has_shard_gradient);
    }
    if (!is_last) co_return co_await end_early_pass(Intent::end_pass);
    count_pass();
    co_await finish_step(announces);
    if (context_.local_sgd) co_await exchange_weights(report);
}

Task<> Stepper::end_early_pass(std::optional<Intent> intent) {
    if (context_.layout->reduces_each_pass()) {
        co_await reduce(context_.layout->backward_reducer(), intent, WaitMode::suspends, false);
        context_.layout->shards().set_adding(true);
    }
    count_pass();
}

/// What local SGD does after a step.
Task<> Stepper::exchange_weights(StepReport report) {
    if (context_.local_sgd->is_due(context_.steps)) {
        Announcement own = announcement_for(Intent::step);
        own.report = report;
        co_await context_.announcements.exchange(own, WaitMode::suspends);
        co_return co_await average_parameters();
    }
    if (!context_.outer) co_return;
    OuterSteps& outer = *context_.outer;
    if (outer.is_apply_due(context_.steps) || outer.is_send_due(context_.steps)) co_await finish_fragment();
    if (!outer.is_send_due(context_.steps)) co_return;
    context_.announcements.start(announcement_for(Intent::step));
    outer.send(context_.steps);
    if (outer.is_apply_due(context_.steps)) co_await finish_fragment();
}

Task<> Stepper::finish_fragment() {
    if (!context_.outer) co_return;
    co_await context_.outer->receive();
    context_.outer->apply();
}

void Stepper::count_pass() {
    for (ParameterEntry& entry : context_.registry.entries()) {
        entry.is_reported = false;
        entry.end_loan();
    }
    ++passes_;
}

Task<> Stepper::finish_step(bool has_announced) {
    const bool is_local = context_.local_sgd.has_value();
    if (context_.outer) context_.outer->begin_step(context_.steps);
    co_await combine_gradients(has_announced || is_local);
    bool updates = true;
    if (check_.is_needed()) updates = co_await check_.run(context_.steps + 1, !context_.is_uniform && !is_local);
    if (updates) co_await update();
    if (updates || is_local) ++context_.steps;  // local SGD schedules its averaging by this count
    if (context_.outer) context_.outer->count_step(context_.steps);
    forget_step();
}

Task<> Stepper::combine_gradients(bool has_announced) {
    std::optional<Intent> intent;
    if (!has_announced) intent = Intent::step;
    if (context_.combines_in_backward()) co_await finish_backward();
    if (context_.is_sharded())
        co_await reduce(context_.layout->backward_reducer(), std::exchange(intent, std::nullopt));
    co_await reduce(context_.layout->step_reducer(), intent);
    if (context_.adapter != nullptr && !context_.combines_in_backward() && !context_.local_sgd)
        co_await context_.adapter->broadcast_buffers(context_.control, context_.last_active_member());
    if (context_.shard != nullptr && context_.strategy.op == Op::average) {
        const std::ptrdiff_t active = std::ranges::count_if(context_.announcements.by_rank(), &Announcement::has_data);
        scale(*context_.shard->gradient, 1 / divisor_for(context_.strategy, active, context_.control.size()));
    }
}

Task<> Stepper::update() {
    std::deque<ParameterEntry>& entries = context_.registry.entries();
    // A joined member's update then changes weights that all go on with.
    if (context_.is_sharded() && context_.announcements.has_joined_members())
        co_await context_.copy_to_joined_members({.module_state = false});
    for (ParameterEntry& entry : entries) {
        entry.is_updating = true;
        if (!entry.value.on_device()) adopt_changed_weights(entry);
    }
    await_kernels();
    update_(context_.steps + 1);
    for (ParameterEntry& entry : entries) {
        entry.is_updating = false;
        if (entry.copies_gradient() && entry.holds_gradient && !entry.has_shown_share)
            throw_invalid("parameter {} is sharded or has master weights, but the update does not use its share()",
                          quote(entry.name));
        if (!entry.division) round_master_weights(entry);
    }
    co_await context_.layout->shards().gather_parameters();
}

/// The update may read a gradient on any stream.
void Stepper::await_kernels() const {
    std::vector<ConstBuffer> on_device;
    for (const ParameterEntry& entry : context_.registry.entries()) {
        for (const std::optional<Buffer>& gradient : {entry.gradient, entry.share_gradient}) {
            if (gradient && gradient->on_device()) on_device.emplace_back(*gradient);
        }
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
    context_.layout->shards().set_adding(false);
    passes_ = 0;
    has_data_ = is_reduced_ = has_reduced_ = false;
}

Task<> Stepper::average_parameters() {
    context_.steps = co_await context_.local_sgd->average(context_.announcements.by_rank());
    if (context_.outer) context_.outer->restart(context_.steps);
    if (context_.adapter != nullptr)
        co_await context_.adapter->broadcast_buffers(context_.control, context_.last_active_member());
}

}  // namespace tutti::train::detail
