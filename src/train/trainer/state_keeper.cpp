#include "train/trainer/state_keeper.hpp"

#include <algorithm>
#include <tuple>

#include "train/common/waiting.hpp"
#include "train/trainer/master_weights.hpp"

namespace tutti::train::detail {

Task<> StateKeeper::start() {
    context_.registry.add_to(checkpoint_.emplace(context_.control));
    if (context_.outer) {
        context_.outer->add_to(*checkpoint_);
    } else if (context_.local_sgd) {
        context_.local_sgd->add_to(*checkpoint_);
    }
    if (context_.adapter != nullptr) context_.adapter->read_state();
    co_await context_.registry.copy_shared([](std::span<const int> /*ranks*/) { return 0; }, {});
    take_new_values();
    if (context_.outer) context_.outer->restart(0);
}

/// A checkpoint may lack master weights, and the first member's parameters come without them if they are sharded.
void StateKeeper::take_new_values() {
    for (const ParameterEntry& entry : context_.registry.entries()) adopt_changed_weights(entry);
    if (context_.adapter != nullptr) context_.adapter->write_state();
}

Task<> StateKeeper::update_joined_members() {
    co_await context_.copy_to_joined_members({.parameters = !context_.local_sgd});
    if (context_.adapter == nullptr) co_return;
    co_await context_.adapter->broadcast_buffers(context_.control, context_.last_active_member());
}

void StateKeeper::resume_at(std::int64_t step) {
    context_.steps = step;
    if (context_.adapter != nullptr) context_.adapter->note_loading();
    if (context_.outer) context_.outer->resume_at(step);
}

Task<> StateKeeper::receive_fragment() {
    if (context_.outer) co_await context_.gate.fail_together(context_.outer->receive());
}

void StateKeeper::require_between_steps(std::string_view function) const {
    if (stepper_.has_passes() || stepper_.has_reports())
        throw_invalid("{}() was called in the middle of a step", function);
}

/// An incomplete checkpoint is written before it is reported, since the weights are worth more than nothing.
Task<> StateKeeper::save(std::filesystem::path folder, SaveOptions options) {
    try {
        const CallGate::Scope scope(context_.gate, "save");
        require_between_steps("save");
        if (context_.adapter != nullptr) context_.adapter->require_own_shares();
        co_await receive_fragment();
        co_await stepper_.announce(Intent::save);
        co_await context_.gate.fail_together(update_joined_members());
        co_await save_together(folder, options);
        if (const std::string missing = missing_state(); context_.steps > 0 && !missing.empty())
            throw_invalid("the checkpoint in {} has the module, but not {}", quote(folder.native()), missing);
    } catch (...) {
        rethrow_for(context_.control);
    }
}

/// Joined members get the folder, the step and the options from the first member that saves.
Task<> StateKeeper::save_together(std::filesystem::path folder, SaveOptions options) {
    const std::span<const Announcement> members = context_.announcements.by_rank();
    const auto root =
        static_cast<int>(std::ranges::find(members, Intent::save, &Announcement::intent) - members.begin());
    const bool has_joined = members[context_.control.rank()].intent == Intent::join;
    if (context_.announcements.has_joined_members()) {
        const std::tuple own(folder.native(), options.overwrite, options.background);
        const auto roots = co_await context_.control.broadcast_value(own, {.root = root});
        if (has_joined) std::tie(folder, options.overwrite, options.background) = roots;
    }
    co_await checkpoint_->save(folder, members[has_joined ? root : context_.control.rank()].steps, options);
}

Task<> StateKeeper::finish_saving() {
    if (checkpoint_) co_await checkpoint_->finish_saving();
}

Task<bool> StateKeeper::load(std::filesystem::path folder) {
    try {
        const CallGate::Scope scope(context_.gate, "load");
        require_between_steps("load");
        co_await receive_fragment();
        if (context_.adapter != nullptr) context_.adapter->read_state();
        const OuterSteps::Loading loading(context_.outer);
        const std::optional<std::int64_t> step = co_await checkpoint_->load(folder);
        take_new_values();
        if (step) resume_at(*step);
        co_return step.has_value();
    } catch (...) {
        rethrow_for(context_.control);
    }
}

void StateKeeper::require_whole_commit() const {
    if (context_.adapter != nullptr) context_.adapter->read_state();
    if (const std::string missing = missing_state(); !missing.empty()) throw_invalid("a commit would lack {}", missing);
}

Task<> StateKeeper::restore(const Restore& fill, const Commit& commit) {
    try {
        const CallGate::Scope scope(context_.gate, "restore");
        require_between_steps("restore");
        co_await receive_fragment();
        require_whole_commit();
        const OuterSteps::Loading loading(context_.outer);
        const std::optional<std::int64_t> step = co_await fill(*checkpoint_);
        take_new_values();
        if (step) resume_at(*step);
        if (context_.adapter != nullptr) context_.adapter->require_own_shares();
        commit_ = commit;
    } catch (...) {
        rethrow_for(context_.control);
    }
}

Task<> StateKeeper::commit() {
    try {
        const CallGate::Scope scope(context_.gate, "commit");
        require_between_steps("commit");
        if (context_.adapter != nullptr) context_.adapter->require_own_shares();
        require_whole_commit();
        co_await receive_fragment();
        co_await stepper_.announce(Intent::commit);
        co_await context_.gate.fail_together(update_joined_members());
        co_await commit_together(context_.steps);
    } catch (...) {
        rethrow_for(context_.control);
    }
}

Task<> StateKeeper::commit_together(std::int64_t step) {
    if (!commit_) throw_invalid("the other members commit, but this one's trainer has not been restored");
    return commit_(step);
}

}  // namespace tutti::train::detail
