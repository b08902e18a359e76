// A member that has run out of data shadows the others: it makes the collectives that their calls need, with zeros.
#include <algorithm>

#include "train/trainer/trainer_impl.hpp"

namespace tutti::train::detail {

namespace {

/// Gradients that this member has accumulated still count.
Task<> end_own_passes(TrainerContext& context, Stepper& stepper) {
    if (!context.local_sgd && stepper.has_reports()) co_await stepper.end_pass({});
    if (context.adapter != nullptr && stepper.has_passes()) context.adapter->end_pass(true);
    if (context.adapter != nullptr && !stepper.has_passes()) context.adapter->discard_gradients();
    if (context.local_sgd && (stepper.has_reports() || stepper.has_passes())) {
        stepper.count_pass();
        co_await stepper.finish_step(false);
    }
    co_await stepper.finish_fragment();
}

/// The others have come to an averaging or to a fragment's outer step, or all have joined.
Task<> shadow_local_sgd(TrainerContext& context, Stepper& stepper, Announcement others) {
    const bool averages = others.intent == Intent::join || !context.outer || context.local_sgd->is_due(others.steps);
    if (averages) co_return co_await stepper.average_parameters();
    context.steps = others.steps;
    context.outer->send(others.steps);
    co_await stepper.finish_fragment();
}

/// Takes part in the call that the others have announced. If all have joined, their leftover data makes a last step.
Task<> shadow(TrainerImpl& trainer, Announcement others) {
    ParameterEntry* const shard = trainer.context.shard;
    const Intent intent = others.intent;
    const bool ends_pass = intent == Intent::step || intent == Intent::end_pass;
    if (shard != nullptr && ends_pass && others.flag) shard->holds_gradient = true;
    if (intent == Intent::end_pass) co_return co_await trainer.stepper.end_early_pass(std::nullopt);
    if (intent == Intent::step || intent == Intent::join) {
        if (trainer.context.local_sgd) co_return co_await shadow_local_sgd(trainer.context, trainer.stepper, others);
        co_return co_await trainer.stepper.finish_step(true);
    }
    if (intent == Intent::commit || intent == Intent::save) co_await trainer.keeper.update_joined_members();
    if (intent == Intent::commit) co_return co_await trainer.keeper.commit_together(others.steps);
    try {
        if (intent == Intent::save) co_await trainer.keeper.save_together({}, {});
        if (intent == Intent::forward) co_await shard->shard_of->shadow_forward();
        if (intent == Intent::backward) co_await shard->shard_of->shadow_backward(*shard->gradient, others.flag);
    } catch (const Error& error) {
        // The others have this error too, and decide whether to go on. The next announcement fails if they cannot.
        if (error.code() == Errc::peer_lost || error.code() == Errc::timeout) throw;
        if (tutti::detail::is_handling_out_of_memory()) throw;
    }
}

Task<> shadow_until_all_have_joined(TrainerImpl& trainer) {
    Announcements& announcements = trainer.context.announcements;
    co_await end_own_passes(trainer.context, trainer.stepper);
    while (true) {
        if (trainer.context.outer) trainer.context.outer->begin_step(trainer.context.steps);
        const Announcement others = co_await trainer.stepper.announce_after_reductions(Intent::join);
        if (others.intent == Intent::join && std::ranges::none_of(announcements.by_rank(), &Announcement::has_data))
            break;
        co_await shadow(trainer, others);
    }
    trainer.stepper.forget_step();
    co_await trainer.keeper.update_joined_members();
    announcements.forget_activity();
}

}  // namespace

Task<> TrainerImpl::join() {
    const CallGate::Scope scope(context.gate, "join");
    co_await context.gate.fail_together(shadow_until_all_have_joined(*this));
}

}  // namespace tutti::train::detail
