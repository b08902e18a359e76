#include "train/trainer/trainer_impl.hpp"

#include <algorithm>

#include "train/trainer/numbers.hpp"
#include "train/trainer/refusal.hpp"

namespace tutti::train::detail {

namespace {

Strategy checked_strategy(const Strategy& strategy) {
    check_strategy(strategy);
    return strategy;
}

}  // namespace

/// Keeps reports and other tasks out while one task runs.
class TrainerImpl::Occupation {
public:
    Occupation(TrainerImpl& run, std::string_view function) : impl_(run) {
        const std::scoped_lock hold(run.mutex_);
        run.require_free(function);
        run.occupation_ = function;
    }
    Occupation(const Occupation&) = delete;

    ~Occupation() {
        const std::scoped_lock hold(impl_.mutex_);
        impl_.occupation_ = {};
    }

private:
    TrainerImpl& impl_;
};

// Its life.

TrainerImpl::TrainerImpl(const ProcessSet& set, const Strategy& strategy, Trainer::Update update)
    : strategy_(checked_strategy(strategy)),
      update_(std::move(update)),
      lanes_(set.lanes()),
      control_(set.duplicate({.lanes = 1})),
      classifier_set_(strategy.mode == Mode::sharded_classifier ? set.duplicate() : control_.subset({set.rank()})),
      registry_(*this, control_, strategy_),
      check_(control_, strategy_, registry_.entries()),
      announcements_(control_) {
    if (!update_) refuse_use("a Trainer needs an update");
}

TrainerImpl::~TrainerImpl() {
    if (std::uncaught_exceptions() > 0 && layout_) abort_sets("an exception destroyed its trainer");
}

Registry& TrainerImpl::registry() {
    if (layout_) refuse_use("parameters and state are added before start()");
    return registry_;
}

Task<> TrainerImpl::start() {
    if (failure_) std::rethrow_exception(failure_);
    if (layout_) refuse_use("start() was called twice");
    if (check_.is_needed()) registry_.add_trainer_state("the count of skipped steps", check_.counters());
    if (adapter_ != nullptr) adapter_->before_start();
    ModelFacts facts = co_await check_models(control_, strategy_, registry_);
    shard_ = registry_.shard();
    if (strategy_.mode == Mode::sharded_classifier && shard_ == nullptr)
        refuse_use("the strategy has `mode = sharded_classifier`, but no Classifier was added");
    Task<> laying_out = lay_out(std::move(facts));
    co_await fail_together(std::move(laying_out));
}

Task<> TrainerImpl::lay_out(ModelFacts facts) {
    std::deque<ParameterEntry>& entries = registry_.entries();
    is_uniform_ = facts.is_uniform;
    layout_.emplace(control_.duplicate({.lanes = lanes_}), strategy_, entries, facts);
    if (strategy_.mode == Mode::local_sgd)
        local_sgd_.emplace(control_, strategy_, entries, *layout_, facts.has_subsets);
    if (shard_ != nullptr) {
        shard_->shard_of->set_hook([this](bool is_backward, bool adds) {
            return fail_together(announce(announcement_for(is_backward ? Intent::backward : Intent::forward, adds)));
        });
    }

    for (ParameterEntry& entry : entries) entry.is_started = true;
    registry_.add_to(checkpoint_.emplace(control_));
    if (local_sgd_) local_sgd_->add_to(*checkpoint_);

    if (adapter_ != nullptr) adapter_->read_state();
    co_await registry_.copy_shared([](std::span<const int> /*ranks*/) { return 0; }, true);
    if (adapter_ != nullptr) adapter_->write_state();
}

void TrainerImpl::require_free(std::string_view function) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!layout_) refuse_use("{}() was called before start() had been awaited", function);
    if (!occupation_.empty()) refuse_use("{}() was called before {}() had returned", function, occupation_);
}

void TrainerImpl::require_between_steps(std::string_view function) const {
    if (passes_ > 0 || has_reports()) refuse_use("{}() was called in the middle of a step", function);
}

Task<> TrainerImpl::fail_together(Task<> task) {
    if (failure_) std::rethrow_exception(failure_);
    try {
        co_await task;
    } catch (const std::exception& error) {
        failure_ = std::current_exception();
        abort_sets(error.what());
        throw;
    }
}

/// Members of other teams would otherwise wait for this one, and an error on a set that the user cannot see would be
/// reported when the rank leaves.
void TrainerImpl::abort_sets(std::string_view reason) const {
    control_.abort(reason);
    if (shard_ != nullptr) classifier_set_.abort(reason);
    if (!layout_) return;
    for (const SharerSet& sharer_set : layout_->sharer_sets()) sharer_set.set.abort(reason);
}

// A pass.

void TrainerImpl::check_report(const ParameterEntry& entry, bool is_sparse) const {
    require_free("ready");
    if (entry.owner != this) refuse_use("parameter {} belongs to another trainer", quote(entry.name));
    if (entry.sparse.has_value() != is_sparse) {
        refuse_use("parameter {} is {}sparse, so report it {} indices and rows", quote(entry.name),
                   is_sparse ? "not " : "", is_sparse ? "without" : "with");
    }
    if (entry.is_reported)
        refuse_use("the gradient of {} was reported twice in one pass; await step() after each", quote(entry.name));
}

void TrainerImpl::ready(ParameterEntry& entry) {
    const std::scoped_lock hold(mutex_);
    check_report(entry, false);
    take_report(entry);
}

void TrainerImpl::ready(ParameterEntry& entry, std::span<const std::int64_t> indices, ConstBuffer rows) {
    const std::scoped_lock hold(mutex_);
    check_report(entry, true);
    SparseRows& held = *entry.sparse;
    if (rows.type() != held.type || rows.count() != indices.size() * held.row_length) {
        refuse_use("{} rows of {} are {} {} elements, not {} {}", indices.size(), quote(entry.name),
                   indices.size() * held.row_length, name_of(held.type), rows.count(), name_of(rows.type()));
    }
    const std::size_t row_count = entry.value.shape().extents().front();
    for (const std::int64_t index : indices) {
        if (index < 0 || static_cast<std::size_t>(index) >= row_count)
            refuse_use("parameter {} has {} rows, and none with the index {}", quote(entry.name), row_count, index);
    }
    if (!entry.holds_gradient) held.indices.clear();
    held.append(indices, rows);
    take_report(entry);
}

/// Beside an adapter, whose backward passes may be several, the program's own buckets wait for the step.
void TrainerImpl::take_report(ParameterEntry& entry) {
    entry.is_reported = entry.holds_gradient = true;
    if (!is_last_pass()) return;
    Reducer::complete(entry);
    Reducer& reducer = layout_->reducer_of(entry);
    if (!reducer.is_next_bucket_full() || (adapter_ != nullptr && !entry.is_reduced_in_backward)) return;
    // Joined members start their buckets once they have the vote. With a classifier, other votes may come first.
    if (adapter_ != nullptr || shard_ == nullptr)
        announcements_.open(announcement_for(adapter_ != nullptr ? Intent::reduce : Intent::step));
    reducer.launch_full_buckets();
}

bool TrainerImpl::reduces_in_backward() {
    const std::scoped_lock hold(mutex_);
    require_free("backward");
    return is_last_pass() && !local_sgd_;
}

void TrainerImpl::reduce_in_backward() {
    const Occupation occupation(*this, "backward");
    run_blocking(fail_together(reduce(layout_->backward_reducer(), Intent::reduce, WaitMode::blocks)));
    is_reduced_ = has_reduced_ = true;
}

bool TrainerImpl::has_reports() const noexcept {
    return std::ranges::any_of(registry_.entries(), &ParameterEntry::is_reported);
}

// A step.

Announcement TrainerImpl::announcement_for(Intent intent, bool flag) const noexcept {
    const bool has_pass = has_data_ || intent == Intent::step || intent == Intent::reduce;
    return {.steps = steps_,
            .intent = intent,
            .has_data = local_sgd_ ? local_sgd_->has_unaveraged_steps(steps_) : has_pass,
            .has_reduced = has_reduced_,
            .flag = flag};
}

Task<> TrainerImpl::announce(Announcement announcement, WaitMode mode) {
    co_await announcements_.hold(announcement, mode);
}

/// Takes part in the other members' further backward passes, with zeros once its own gradients have counted.
Task<Announcement> TrainerImpl::announce_after_reductions(Announcement announcement) {
    while (true) {
        const Announcement others = co_await announcements_.hold(announcement, WaitMode::suspends);
        if (others.intent != Intent::reduce) co_return others;
        if (is_reduced_) layout_->backward_reducer().discard_gradients();
        co_await reduce(layout_->backward_reducer(), std::nullopt, WaitMode::suspends);
        is_reduced_ = true;
        has_reduced_ = announcement.has_reduced = false;
    }
}

/// With an `intent`, the vote is still to be held, and travels beside the buckets.
Task<> TrainerImpl::reduce(Reducer& reducer, std::optional<Intent> intent, WaitMode mode) {
    if (intent) announcements_.open(announcement_for(*intent));
    reducer.launch_all();
    std::exception_ptr error;
    if (intent) co_await keeping_first_error(fail_together(announce(announcement_for(*intent), mode)), error);
    co_await keeping_first_error(reducer.finish(announcements_.announcements(), mode), error);
    if (error) std::rethrow_exception(error);
}

Task<> TrainerImpl::step(StepReport report) {
    const Occupation occupation(*this, "step");
    if (strategy_.adaptive && !(report.learning_rate > 0))
        refuse_use("the strategy is adaptive, so step() needs the loss and a positive learning rate");
    co_await fail_together(end_pass(report));
}

/// Only a sharded classifier needs the joined members in every pass.
Task<> TrainerImpl::end_pass(StepReport report) {
    const bool is_last = is_last_pass();
    has_data_ = true;
    if (adapter_ != nullptr) adapter_->end_pass(is_last);
    const bool announces = shard_ != nullptr || (adapter_ != nullptr && is_last && !local_sgd_);
    if (announces) {
        const Announcement own =
            announcement_for(is_last ? Intent::step : Intent::end_pass, shard_ != nullptr && shard_->is_reported);
        co_await announce_after_reductions(own);
    }
    forget_reports();
    if (!is_last) co_return;
    co_await finish_step(announces);
    if (!local_sgd_ || !local_sgd_->is_due(steps_)) co_return;
    Announcement announcement = announcement_for(Intent::step);
    announcement.report = report;
    co_await announce(announcement);
    co_await average_parameters();
}

void TrainerImpl::forget_reports() noexcept {
    for (ParameterEntry& entry : registry_.entries()) entry.is_reported = false;
    ++passes_;
}

Task<> TrainerImpl::finish_step(bool has_announced) {
    if (adapter_ != nullptr && !local_sgd_) co_await finish_backward();
    std::optional<Intent> intent;
    if (!has_announced && !local_sgd_) intent = Intent::step;
    co_await reduce(layout_->step_reducer(), intent, WaitMode::suspends);
    if (shard_ != nullptr && strategy_.op == Op::average) {
        const std::ptrdiff_t active = std::ranges::count_if(announcements_.announcements(), &Announcement::has_data);
        scale(*shard_->gradient, 1 / divisor_for(strategy_, active, control_.size()));
    }

    bool updates = true;
    if (check_.is_needed()) updates = co_await check_.run(steps_ + 1, !is_uniform_ && !local_sgd_);
    if (updates) update_(steps_ + 1);
    if (updates || local_sgd_) ++steps_;  // by which local SGD keeps its members together
    forget_step();
}

/// The program may have changed the combined gradients, by clipping them say. Members that had no part in that get the
/// result from one that did.
Task<> TrainerImpl::finish_backward() {
    const auto has_result = [](const Announcement& announcement) {
        return announcement.has_data && announcement.has_reduced;
    };
    const std::span<const Announcement> announcements = announcements_.announcements();
    const auto source = static_cast<int>(std::ranges::find_if(announcements, has_result) - announcements.begin());
    const bool has_source = source < control_.size();
    if (!is_reduced_) co_await reduce(layout_->backward_reducer(), std::nullopt, WaitMode::suspends);
    if (has_source && !std::ranges::all_of(announcements, has_result))
        co_await layout_->backward_reducer().broadcast(control_, source);
    const int root = has_source ? source : last_active_member();
    co_await adapter_->broadcast_buffers(control_, root);
}

void TrainerImpl::forget_step() noexcept {
    for (ParameterEntry& entry : registry_.entries()) entry.holds_gradient = false;
    passes_ = 0;
    has_data_ = is_reduced_ = has_reduced_ = false;
}

Task<> TrainerImpl::average_parameters() {
    steps_ = co_await local_sgd_->average(announcements_.announcements());
    if (adapter_ != nullptr) co_await adapter_->broadcast_buffers(control_, last_active_member());
}

// Uneven data.

Task<> TrainerImpl::join() {
    const Occupation occupation(*this, "join");
    co_await fail_together(follow_others());
}

Task<> TrainerImpl::follow_others() {
    if (!local_sgd_ && has_reports()) co_await end_pass({});
    if (adapter_ != nullptr && passes_ > 0) {
        adapter_->end_pass(true);
    } else if (adapter_ != nullptr) {
        adapter_->discard_gradients();
    }
    if (local_sgd_ && (has_reports() || passes_ > 0)) {
        forget_reports();
        co_await finish_step(false);
    }
    while (true) {
        const Announcement others = co_await announce_after_reductions(announcement_for(Intent::follow));
        if (others.intent == Intent::follow &&
            std::ranges::none_of(announcements_.announcements(), &Announcement::has_data))
            break;
        co_await follow(others);
    }
    forget_step();
    co_await update_followers();
    announcements_.forget_activity();
}

/// Where all follow, some have data left over, which makes a last step.
Task<> TrainerImpl::follow(Announcement others) {
    const bool ends_pass = others.intent == Intent::step || others.intent == Intent::end_pass;
    if (shard_ != nullptr && ends_pass && others.flag) shard_->holds_gradient = true;
    if (others.intent == Intent::end_pass) co_return forget_reports();
    if (others.intent == Intent::step || others.intent == Intent::follow) {
        if (local_sgd_) co_await average_parameters();
        if (!local_sgd_) co_await finish_step(true);
        co_return;
    }
    if (others.intent == Intent::commit || others.intent == Intent::save) co_await update_followers();
    if (others.intent == Intent::commit) {
        if (!committing_) refuse_use("the other members commit, but this one's trainer has not been restored");
        co_return co_await committing_(others.steps);
    }
    try {
        if (others.intent == Intent::save) co_await save_together({});
        if (others.intent == Intent::forward) co_await shard_->shard_of->shadow_forward();
        if (others.intent == Intent::backward)
            co_await shard_->shard_of->shadow_backward(Parameter(*shard_).gradient<float>(), others.flag);
    } catch (const Error& error) {
        // The others have it too, and decide whether to go on. The next vote fails if they cannot.
        if (error.code() == Errc::peer_lost || error.code() == Errc::timeout) throw;
    }
}

/// A joined member runs the updates, but not the rest of the loop, which may change a learning rate or a counter.
Task<> TrainerImpl::update_followers() {
    if (adapter_ != nullptr) adapter_->read_state();
    co_await registry_.copy_shared([this](std::span<const int> ranks) { return announcements_.last_active(ranks); },
                                   !local_sgd_);
    if (adapter_ == nullptr) co_return;
    adapter_->write_state();
    co_await adapter_->broadcast_buffers(control_, last_active_member());
}

int TrainerImpl::last_active_member() const { return announcements_.last_active(registry_.all_ranks()).value_or(0); }

// Checkpoints.

/// A program that has added state of a floating type looks after its optimiser itself.
std::string TrainerImpl::missing_state() const {
    return adapter_ != nullptr && !registry_.has_floating_state() ? adapter_->missing_state() : "";
}

/// An incomplete checkpoint is written before it is reported, since the weights are worth more than nothing.
Task<> TrainerImpl::save(std::filesystem::path folder, SaveOptions options) {
    const Occupation occupation(*this, "save");
    require_between_steps("save");
    co_await fail_together(announce(announcement_for(Intent::save, options.overwrite)));
    co_await fail_together(update_followers());
    co_await save_together(folder);
    if (const std::string missing = missing_state(); steps_ > 0 && !missing.empty())
        refuse_use("the checkpoint in {} has the module, but not {}", quote(folder.native()), missing);
}

/// Members that have joined are told the folder, the step and the options.
Task<> TrainerImpl::save_together(std::filesystem::path folder) {
    const std::span<const Announcement> announcements = announcements_.announcements();
    const auto teller =
        static_cast<int>(std::ranges::find(announcements, Intent::save, &Announcement::intent) - announcements.begin());
    const std::string told = co_await control_.broadcast_value(folder.native(), {.root = teller});
    const bool follows = announcements[control_.rank()].intent == Intent::follow;
    if (follows) folder = told;
    const Announcement call = announcements[follows ? teller : control_.rank()];
    co_await checkpoint_->save(folder, call.steps, {.overwrite = call.flag});
}

Task<bool> TrainerImpl::load(std::filesystem::path folder) {
    const Occupation occupation(*this, "load");
    require_between_steps("load");
    if (adapter_ != nullptr) adapter_->read_state();
    const std::optional<std::int64_t> step = co_await checkpoint_->load(folder);
    if (adapter_ != nullptr) adapter_->write_state();
    steps_ = step.value_or(steps_);
    co_return step.has_value();
}

Task<> TrainerImpl::restore(const Filling& fill) {
    const Occupation occupation(*this, "restore");
    require_between_steps("restore");
    require_whole_commit();
    steps_ = co_await fill(*checkpoint_);
    if (adapter_ != nullptr) adapter_->write_state();
}

Task<> TrainerImpl::commit() {
    const Occupation occupation(*this, "commit");
    require_between_steps("commit");
    require_whole_commit();
    co_await fail_together(announce(announcement_for(Intent::commit)));
    co_await fail_together(update_followers());
    co_await committing_(steps_);
}

void TrainerImpl::require_whole_commit() {
    if (adapter_ != nullptr) adapter_->read_state();
    if (const std::string missing = missing_state(); !missing.empty()) refuse_use("a commit would lack {}", missing);
}

}  // namespace tutti::train::detail
