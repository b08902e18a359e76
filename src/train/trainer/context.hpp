#pragma once

#include <tutti/detail/adapter.hpp>

#include "train/trainer/call_gate.hpp"
#include "train/trainer/local_sgd.hpp"
#include "train/trainer/outer_steps.hpp"
#include "train/trainer/strategy_checks.hpp"

namespace tutti::train::detail {

/// What the parts of a trainer share.
struct TrainerContext {
    /// Of the members that had data longest, the first.
    int last_active_member() const { return announcements.last_active(registry.all_ranks()).value_or(0); }

    /// Whether an adapter's backward pass returns with the combined gradients.
    bool combines_in_backward() const noexcept { return adapter != nullptr && shows_combined_gradients(strategy); }
    bool is_sharded() const noexcept { return strategy.sharding != Sharding::none; }

    /// A collective. A joined member runs the updates, but not the rest of the loop, which may change a learning rate
    /// or a counter.
    Task<> copy_to_joined_members(Registry::Copied copied) const {
        const Registry::Source source = [this](std::span<const int> ranks) { return announcements.last_active(ranks); };
        if (adapter != nullptr) adapter->read_state();
        co_await registry.copy_shared(source, copied);
        if (adapter != nullptr) adapter->write_state();
    }

    Strategy strategy;
    ProcessSet control;  ///< For everything but the parameters and their gradients.
    Registry registry{control, strategy};
    Adapter* adapter = nullptr;
    CallGate gate{};

    // From the start on.
    ParameterEntry* shard = nullptr;  ///< The sharded classifier.
    bool is_uniform = true;           ///< All members share all parameters.
    std::optional<GradientLayout> layout{};
    std::optional<LocalSgd> local_sgd{};
    Announcements announcements{control, timeout_for_period(control, strategy)};
    std::optional<OuterSteps> outer{};
    std::int64_t steps = 0;
};

}  // namespace tutti::train::detail
