#include "train/trainer/run.hpp"

#include <tutti/cuda.hpp>
#include <tutti/when_all.hpp>

#include <algorithm>
#include <cmath>

#include "train/trainer/numbers.hpp"
#include "train/trainer/refusal.hpp"

namespace tutti::train::detail {

namespace {

Strategy checked_strategy(const Strategy& strategy) {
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

/// Keeps reports and other tasks out while one task runs.
class Run::Occupation {
public:
    Occupation(Run& run, std::string_view function) : run_(run) {
        const std::scoped_lock hold(run.mutex_);
        run.require_free(function);
        run.occupation_ = function;
    }
    Occupation(const Occupation&) = delete;

    ~Occupation() {
        const std::scoped_lock hold(run_.mutex_);
        run_.occupation_ = {};
    }

private:
    Run& run_;
};

// Its life.

Run::Run(const ProcessSet& set, const Strategy& strategy, Trainer::Update update)
    : strategy_(checked_strategy(strategy)),
      update_(std::move(update)),
      control_(set.duplicate({.lanes = 1})),
      classifier_set_(strategy.mode == Mode::sharded_classifier ? set.duplicate() : control_.subset({set.rank()})),
      registry_(*this, control_, strategy_),
      vote_(control_) {
    if (!update_) refuse_use("a Trainer needs an update");
}

Run::~Run() {
    if (std::uncaught_exceptions() > 0 && layout_) abort_sets("an exception destroyed its trainer");
}

Registry& Run::registry() {
    if (layout_) refuse_use("parameters and state are added before start()");
    return registry_;
}

Task<> Run::start() {
    if (failure_) std::rethrow_exception(failure_);
    if (layout_) refuse_use("start() was called twice");
    Agreement agreement = co_await agree(control_, strategy_, registry_);
    shard_ = registry_.shard();
    if (strategy_.mode == Mode::sharded_classifier && shard_ == nullptr)
        refuse_use("the strategy has `mode = sharded_classifier`, but no Classifier was added");
    Task<> laying_out = lay_out(std::move(agreement));
    co_await vitally(std::move(laying_out));
}

Task<> Run::lay_out(Agreement agreement) {
    std::deque<Entry>& entries = registry_.entries();
    is_uniform_ = agreement.is_uniform;
    layout_.emplace(control_, strategy_, entries, agreement);
    if (strategy_.mode == Mode::local_sgd)
        local_sgd_.emplace(control_, strategy_, entries, *layout_, agreement.has_subsets);
    if (shard_ != nullptr) {
        shard_->shard_of->set_herald([this](bool is_backward, bool adds) {
            return vitally(announce(ballot_for(is_backward ? Intent::backward : Intent::forward, adds)));
        });
    }

    std::vector<Future<>> copies;
    for (Entry& entry : entries) {
        entry.is_started = true;
        if (entry.team == nullptr) continue;
        copies.push_back(entry.team->set.broadcast(entry.value, {.name = entry.name}));
        for (const auto& [name, state] : entry.states)
            copies.push_back(entry.team->set.broadcast(state, {.name = name}));
    }
    for (const Registry::State& state : registry_.states()) {
        if (!state.is_own) copies.push_back(control_.broadcast(state.buffer, {.name = state.name}));
    }
    co_await when_all(copies);
}

void Run::require_free(std::string_view function) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!layout_) refuse_use("{}() was called before start() had been awaited", function);
    if (!occupation_.empty()) refuse_use("{}() was called before {}() had returned", function, occupation_);
}

Task<> Run::vitally(Task<> task) {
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
void Run::abort_sets(std::string_view reason) const {
    control_.abort(reason);
    if (shard_ != nullptr) classifier_set_.abort(reason);
    if (!layout_) return;
    for (const Team& team : layout_->teams()) team.set.abort(reason);
}

// A pass.

void Run::check_report(const Entry& entry, bool is_sparse) const {
    require_free("ready");
    if (entry.owner != this) refuse_use("parameter {} belongs to another trainer", quote(entry.name));
    if (entry.sparse.has_value() != is_sparse) {
        refuse_use("parameter {} is {}sparse, so report it {} indices and rows", quote(entry.name),
                   is_sparse ? "not " : "", is_sparse ? "without" : "with");
    }
    if (entry.is_reported)
        refuse_use("the gradient of {} was reported twice in one pass; await step() after each", quote(entry.name));
}

void Run::ready(Entry& entry) {
    const std::scoped_lock hold(mutex_);
    check_report(entry, false);
    take_report(entry);
}

void Run::ready(Entry& entry, std::span<const std::int64_t> indices, ConstBuffer rows) {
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
        // Joined members start their buckets once they have the vote. With a classifier, other votes may come first.
        if (shard_ == nullptr && occupation_.empty()) vote_.open(ballot_for(Intent::step));
        buckets[launched_]->launch();
    }
}

bool Run::has_reports() const noexcept { return std::ranges::any_of(registry_.entries(), &Entry::is_reported); }

// A step.

Ballot Run::ballot_for(Intent intent, bool flag) const noexcept {
    const bool has_data = local_sgd_ ? local_sgd_->has_news(steps_) : has_data_ || intent == Intent::step;
    return {.steps = steps_, .intent = intent, .has_data = has_data, .flag = flag};
}

Task<> Run::announce(Ballot ballot) { co_await vote_.hold(ballot); }

Task<> Run::step(StepReport report) {
    const Occupation occupation(*this, "step");
    if (strategy_.adaptive && !(report.learning_rate > 0))
        refuse_use("the strategy is adaptive, so step() needs the loss and a positive learning rate");
    co_await vitally(end_pass(report));
}

/// Only a sharded classifier needs the joined members in every pass.
Task<> Run::end_pass(StepReport report) {
    const bool is_last = passes_ + 1 == strategy_.accumulation;
    has_data_ = true;
    if (shard_ != nullptr)
        co_await announce(ballot_for(is_last ? Intent::step : Intent::end_pass, shard_->is_reported));
    forget_reports();
    if (!is_last) co_return;
    co_await finish_step(shard_ != nullptr);
    if (!local_sgd_ || !local_sgd_->is_due(steps_)) co_return;
    Ballot ballot = ballot_for(Intent::step);
    ballot.report = report;
    co_await announce(ballot);
    co_await local_sgd_->average(vote_.ballots());
}

void Run::forget_reports() noexcept {
    for (Entry& entry : registry_.entries()) entry.is_reported = false;
    ++passes_;
}

Task<> Run::finish_step(bool has_voted) {
    for (Entry& entry : registry_.entries()) seal(entry);
    if (!local_sgd_) co_await combine_gradients(has_voted);
    if (strategy_.clip_norm) co_await clip();
    update_(steps_ + 1);
    ++steps_;

    for (Entry& entry : registry_.entries()) entry.holds_gradient = entry.is_sealed = false;
    passes_ = 0;
    launched_ = 0;
    has_data_ = false;
}

/// It awaits every bucket even after a failure, so that the gradients are the caller's again.
Task<> Run::combine_gradients(bool has_voted) {
    launch_full_buckets();
    const auto divisor_for = [&](std::ptrdiff_t active, int members) {
        return static_cast<double>(strategy_.divisor == Divisor::active && active > 0 ? active : members);
    };
    std::exception_ptr error;
    if (!has_voted) co_await noting_error(vitally(announce(ballot_for(Intent::step))), error);
    for (const auto& bucket : layout_->buckets()) {
        const Team& team = bucket->team();
        const int active = team.count([&](int rank) { return vote_.ballots()[rank].has_data; });
        co_await noting_error(bucket->finish(team.set.size() / divisor_for(active, team.set.size())), error);
    }
    if (error) std::rethrow_exception(error);
    if (shard_ != nullptr && strategy_.op == Op::average)
        scale(*shard_->gradient,
              1 / divisor_for(std::ranges::count_if(vote_.ballots(), &Ballot::has_data), control_.size()));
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
    const Occupation occupation(*this, "join");
    co_await vitally(follow_others());
}

Task<> Run::follow_others() {
    if (local_sgd_ && (has_reports() || passes_ > 0)) {
        forget_reports();
        co_await finish_step(false);
    }
    if (has_reports()) co_await end_pass({});
    while (true) {
        const Ballot others = co_await vote_.hold(ballot_for(Intent::follow));
        if (others.intent == Intent::follow && std::ranges::none_of(vote_.ballots(), &Ballot::has_data)) break;
        co_await follow(others);
    }
}

/// Where all follow, some have data left over, which makes a last step.
Task<> Run::follow(Ballot others) {
    const bool ends_pass = others.intent == Intent::step || others.intent == Intent::end_pass;
    if (shard_ != nullptr && ends_pass && others.flag) shard_->holds_gradient = true;
    if (others.intent == Intent::end_pass) co_return forget_reports();
    if (others.intent == Intent::step || others.intent == Intent::follow) {
        if (local_sgd_) steps_ = co_await local_sgd_->average(vote_.ballots());
        if (!local_sgd_) co_await finish_step(true);
        co_return;
    }
    if (others.intent == Intent::commit) {
        if (!committing_) refuse_use("the other members commit, but this one's trainer has not been restored");
        co_return co_await committing_(others.steps);
    }
    try {
        if (others.intent == Intent::save) co_await save_together({}, others.steps);
        if (others.intent == Intent::forward) co_await shard_->shard_of->follow_forward();
        if (others.intent == Intent::backward)
            co_await shard_->shard_of->follow_backward(Parameter(*shard_).gradient<float>(), others.flag);
    } catch (const Error& error) {
        // The others have it too, and decide whether to go on. The next vote fails if they cannot.
        if (error.code() == Errc::peer_lost || error.code() == Errc::timeout) throw;
    }
}

// Checkpoints.

Checkpoint Run::checkpoint() {
    Checkpoint checkpoint(control_);
    registry_.add_to(checkpoint);
    if (local_sgd_) local_sgd_->add_to(checkpoint);
    return checkpoint;
}

Task<> Run::save(std::filesystem::path folder) {
    const Occupation occupation(*this, "save");
    if (passes_ > 0 || has_reports()) refuse_use("save() was called in the middle of a step");
    co_await vitally(announce(ballot_for(Intent::save)));
    co_await save_together(folder, steps_);
}

/// Members that have joined are told the folder.
Task<> Run::save_together(std::filesystem::path folder, std::int64_t steps) {
    const std::span<const Ballot> ballots = vote_.ballots();
    const auto teller = static_cast<int>(std::ranges::find(ballots, Intent::save, &Ballot::intent) - ballots.begin());
    const std::string told = co_await control_.broadcast_value(folder.native(), {.root = teller});
    if (ballots[control_.rank()].intent == Intent::follow) folder = told;
    const Checkpoint state = checkpoint();
    co_await state.save(folder, steps);
}

Task<bool> Run::load(std::filesystem::path folder) {
    const Occupation occupation(*this, "load");
    if (passes_ > 0 || has_reports()) refuse_use("load() was called in the middle of a step");
    const Checkpoint state = checkpoint();
    const std::optional<std::int64_t> step = co_await state.load(folder);
    steps_ = step.value_or(steps_);
    co_return step.has_value();
}

Task<> Run::restore(const Filling& fill) {
    const Occupation occupation(*this, "restore");
    if (passes_ > 0 || has_reports()) refuse_use("restore() was called in the middle of a step");
    const Checkpoint state = checkpoint();
    steps_ = co_await fill(state);
}

Task<> Run::commit() {
    const Occupation occupation(*this, "commit");
    if (passes_ > 0 || has_reports()) refuse_use("commit() was called in the middle of a step");
    co_await vitally(announce(ballot_for(Intent::commit)));
    co_await committing_(steps_);
}

}  // namespace tutti::train::detail
