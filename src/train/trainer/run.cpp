#include "train/trainer/run.hpp"

#include <tutti/cuda.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <cmath>

#include "train/trainer/numbers.hpp"
#include "train/trainer/refusal.hpp"

namespace tutti::train::detail {

namespace {

const Strategy& checked_strategy(const Strategy& strategy) {
    check_strategy(strategy);
    return strategy;
}

Task<> noting_error(Task<> task, std::exception_ptr& first) {
    try {
        co_await task;
    } catch (...) {
        if (!first) first = std::current_exception();
    }
}

Buffer gradient_values(Entry& entry) { return entry.sparse ? entry.sparse->values() : *entry.gradient; }

}  // namespace

// The start.

Run::Run(const ProcessSet& set, const Strategy& strategy, Trainer::Update update)
    : strategy_(checked_strategy(strategy)),
      update_(std::move(update)),
      control_(set.duplicate({.lanes = 1})),
      classifier_set_(strategy.mode == Mode::sharded_classifier ? set.duplicate() : control_.subset({set.rank()})),
      registry_(*this, control_, strategy_),
      active_(set.members().size()) {
    if (!update_) refuse_use("a Trainer needs an update");
}

Registry& Run::registry() {
    if (layout_) refuse_use("parameters and state are added before start()");
    return registry_;
}

Task<> Run::start() {
    if (layout_) refuse_use("start() was called twice");
    std::deque<Entry>& entries = registry_.entries();
    const Agreement agreement = co_await agree(control_, strategy_, entries);
    if (strategy_.mode == Mode::sharded_classifier && registry_.shard() == nullptr)
        refuse_use("the strategy has `mode = sharded_classifier`, but no Classifier was added");
    is_uniform_ = agreement.is_uniform;
    layout_.emplace(control_, strategy_, entries, agreement);
    if (strategy_.mode == Mode::local_sgd) local_sgd_.emplace(control_, strategy_, entries, *layout_);

    std::vector<Future<>> copies;
    for (Entry& entry : entries) {
        entry.is_started = true;
        if (entry.team != nullptr) copies.push_back(entry.team->set.broadcast(entry.value, {.name = entry.name}));
    }
    co_await vitally(when_all(copies));
}

void Run::require_running(std::string_view function) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!layout_) refuse_use("{}() was called before start() had been awaited", function);
}

Task<> Run::vitally(Task<> task) {
    co_await noting_error(std::move(task), failure_);
    if (failure_) std::rethrow_exception(failure_);
}

// A pass.

void Run::check_report(const Entry& entry, bool is_sparse) const {
    require_running("ready");
    if (entry.owner != this) refuse_use("parameter {} belongs to another trainer", quote(entry.name));
    if (entry.sparse.has_value() != is_sparse) {
        refuse_use("parameter {} is {}sparse, so report it {} indices and rows", quote(entry.name),
                   is_sparse ? "not " : "", is_sparse ? "without" : "with");
    }
    if (entry.is_reported)
        refuse_use("the gradient of {} was reported twice in one pass; await step() after each", quote(entry.name));
}

void Run::ready(Entry& entry) {
    const std::scoped_lock hold(reporting_);
    check_report(entry, false);
    take_report(entry);
}

void Run::ready(Entry& entry, std::span<const std::int64_t> indices, ConstBuffer rows) {
    const std::scoped_lock hold(reporting_);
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

void Run::take_report(Entry& entry) {
    entry.is_reported = entry.holds_gradient = true;
    if (passes_ + 1 < strategy_.accumulation) return;
    seal(entry);
    launch_full_buckets();
}

void Run::seal(Entry& entry) {
    if (std::exchange(entry.is_sealed, true)) return;
    if (entry.sparse) {
        if (!entry.holds_gradient) entry.sparse->indices.clear();
        entry.sparse->coalesce();
    } else if (!entry.holds_gradient) {
        cuda::clear(*entry.gradient);
    }
    if (entry.bucket != nullptr) entry.bucket->take(entry);
}

/// In one order on all members, whatever the order of their reports.
void Run::launch_full_buckets() {
    const auto& buckets = layout_->buckets();
    for (; launched_ < buckets.size() && buckets[launched_]->is_full(); ++launched_) {
        open_vote();
        buckets[launched_]->launch();
    }
}

void Run::end_pass() noexcept {
    for (Entry& entry : registry_.entries()) entry.is_reported = false;
    ++passes_;
}

bool Run::has_reports() noexcept { return std::ranges::any_of(registry_.entries(), &Entry::is_reported); }

// A step.

void Run::open_vote() {
    if (vote_ != Vote::unopened) return;
    vote_ = Vote::open;
    voting_ = control_.allgather(std::span(&is_active_, 1), active_, {.name = "step or join"});
}

Task<> Run::count_vote() {
    open_vote();
    if (std::exchange(vote_, Vote::counted) == Vote::open) co_await voting_;
}

Task<> Run::step(StepReport report) {
    require_running("step");
    if (strategy_.adaptive && !(report.learning_rate > 0))
        refuse_use("the strategy is adaptive, so step() needs the loss and a positive learning rate");
    end_pass();
    if (passes_ == strategy_.accumulation) co_await vitally(finish_step(report));
}

Task<> Run::finish_step(StepReport report) {
    for (Entry& entry : registry_.entries()) seal(entry);
    if (!local_sgd_) co_await combine_gradients();
    if (strategy_.clip_norm) co_await clip();
    update_(++steps_);

    for (Entry& entry : registry_.entries()) entry.holds_gradient = entry.is_sealed = false;
    passes_ = 0;
    launched_ = 0;
    vote_ = Vote::unopened;
    const bool is_joining = is_active_ == 0;
    if (local_sgd_ && !is_joining && local_sgd_->is_due(steps_)) co_await local_sgd_->average(steps_, report, true);
}

/// It awaits every bucket even after a failure, so that the gradients are the caller's again.
Task<> Run::combine_gradients() {
    launch_full_buckets();
    const bool counts_active = strategy_.divisor == Divisor::active;
    const auto divisor_for = [&](int active, int members) { return counts_active && active > 0 ? active : members; };

    std::exception_ptr error;
    co_await noting_error(count_vote(), error);
    for (const auto& bucket : layout_->buckets()) {
        const Team& team = bucket->team();
        const int divisor = divisor_for(team.count([&](int rank) { return active_[rank] != 0; }), team.set.size());
        co_await noting_error(bucket->finish(static_cast<double>(team.set.size()) / divisor), error);
    }
    if (error) std::rethrow_exception(error);
    if (Entry* const shard = registry_.shard(); shard != nullptr && strategy_.op == Op::average)
        scale(*shard->gradient, 1.0 / divisor_for(static_cast<int>(std::ranges::count(active_, 1)), control_.size()));
}

/// Every copy of a parameter that differs from the others counts once, so all members scale alike.
Task<> Run::clip() {
    const bool asks_others = !is_uniform_ && !local_sgd_;
    double squares = 0;
    for (Entry& entry : registry_.entries()) {
        const bool is_counted_elsewhere = asks_others && entry.team != nullptr && entry.team->set.rank() != 0;
        if (!is_counted_elsewhere) squares += sum_of_squares(gradient_values(entry));
    }
    if (asks_others) co_await control_.allreduce(std::span(&squares, 1), {.name = "gradient norm"});
    gradient_norm_ = std::sqrt(squares);
    if (gradient_norm_ > *strategy_.clip_norm) {
        for (Entry& entry : registry_.entries()) scale(gradient_values(entry), *strategy_.clip_norm / gradient_norm_);
    }
}

// Uneven data.

Task<> Run::join() {
    require_running("join");
    if (has_reports()) end_pass();
    Entry* const shard = registry_.shard();
    if (shard != nullptr) co_await vitally(follow_classifier(*shard));
    if (shard == nullptr) co_await vitally(follow_others());
    is_active_ = 1;
}

Task<> Run::follow_others() {
    if (local_sgd_) {
        is_active_ = 0;
        if (passes_ > 0) co_await finish_step({});
        for (bool others_go_on = true; others_go_on;) others_go_on = co_await local_sgd_->average(steps_, {}, false);
        co_return;
    }
    if (passes_ > 0) co_await finish_step({});
    is_active_ = 0;
    while (true) {
        co_await count_vote();
        if (std::ranges::count(active_, 1) == 0) break;
        co_await finish_step({});
    }
    vote_ = Vote::unopened;
}

/// The others need this member's classes before they vote, so it passes empty batches until all do.
Task<> Run::follow_classifier(Entry& shard) {
    for (bool others_go_on = true; others_go_on || passes_ > 0;) {
        if (passes_ == strategy_.accumulation || !others_go_on) {
            co_await finish_step({});
            continue;
        }
        if (passes_ == 0) is_active_ = 0;
        const Score score = co_await shard.shard_of->forward({}, {});
        others_go_on = score.all_rows > 0;
        if (!others_go_on) continue;
        const BackwardOptions options{.adds = shard.holds_gradient};
        co_await shard.shard_of->backward({}, Parameter(shard).gradient<float>(), options);
        take_report(shard);
        end_pass();
    }
}

// Checkpoints.

Checkpoint Run::checkpoint(std::string_view function) {
    require_running(function);
    if (passes_ > 0 || has_reports()) refuse_use("{}() was called in the middle of a step", function);
    Checkpoint checkpoint(control_);
    registry_.add_to(checkpoint);
    if (local_sgd_) local_sgd_->add_to(checkpoint);
    return checkpoint;
}

Task<> Run::save(std::filesystem::path folder) {
    Checkpoint state = checkpoint("save");
    co_await state.save(folder, steps_);
}

Task<bool> Run::load(std::filesystem::path folder) {
    Checkpoint state = checkpoint("load");
    const std::optional<std::int64_t> step = co_await state.load(folder);
    steps_ = step.value_or(steps_);
    co_return step.has_value();
}

}  // namespace tutti::train::detail
