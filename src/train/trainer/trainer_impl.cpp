#include "train/trainer/trainer_impl.hpp"

#include "train/common/waiting.hpp"

namespace tutti::train::detail {

TrainerImpl::TrainerImpl(const ProcessSet& set, const Strategy& strategy, Trainer::Update update)
    : context{checked_strategy(strategy), set.duplicate({.lanes = 1, .high_priority = true})},
      classifier_set(strategy.mode == Mode::sharded_classifier ? set.duplicate()
                                                               : context.control.subset({set.rank()})),
      stepper(context, std::move(update)),
      lanes_(set.lanes()) {
    context.gate.add_set(context.control);
}

TrainerImpl::~TrainerImpl() {
    if (std::uncaught_exceptions() > 0 && context.gate.is_open())
        context.gate.abort_sets("an exception destroyed its trainer");
}

Registry& TrainerImpl::registry() {
    if (context.gate.is_open()) throw_invalid("parameters and state are added before start()");
    return context.registry;
}

Task<> TrainerImpl::start() {
    try {
        context.gate.throw_if_failed();
        if (context.gate.is_open()) throw_invalid("start() was called twice");
        stepper.gradient_check().start(context.registry);
        if (context.adapter != nullptr) context.adapter->before_start();
        const ModelFacts facts = co_await check_models(context.control, context.strategy, context.registry);
        context.shard = context.registry.shard();
        if (context.strategy.mode == Mode::sharded_classifier && context.shard == nullptr)
            throw_invalid("the strategy has `mode = sharded_classifier`, but no Classifier was added");
        co_await context.gate.fail_together(lay_out(facts));
    } catch (...) {
        rethrow_for(context.control);
    }
}

Task<> TrainerImpl::lay_out(const ModelFacts& facts) {
    if (context.shard != nullptr) {
        context.gate.add_set(classifier_set);
        context.shard->shard_of->set_hook([this](bool is_backward, bool adds) {
            return stepper.announce(is_backward ? Intent::backward : Intent::forward, adds);
        });
    }
    std::deque<ParameterEntry>& entries = context.registry.entries();
    context.is_uniform = facts.is_uniform;
    const GradientLayout& layout =
        context.layout.emplace(context.control.duplicate({.lanes = lanes_}), context.strategy, entries, facts);
    for (const SharerSet& sharers : layout.sharer_sets()) context.gate.add_set(sharers.set);
    if (context.strategy.mode == Mode::local_sgd)
        context.local_sgd.emplace(context.control, context.strategy, entries, layout, facts.has_subsets);
    if (context.strategy.outer && !layout.sharer_sets().empty())
        context.outer.emplace(context.strategy, entries, context.announcements);
    for (ParameterEntry& entry : entries) {
        entry.is_started = true;
        entry.has_shown_share = false;  // so far it has only sized the state
    }
    context.gate.open();
    co_await keeper.start();
}

}  // namespace tutti::train::detail
