#pragma once

#include <tutti/detail/adapter.hpp>

#include "train/trainer/call_gate.hpp"
#include "train/trainer/local_sgd.hpp"

namespace tutti::train::detail {

/// What the parts of a trainer share.
struct TrainerContext {
    /// Of the members that had data longest, the first.
    int last_active_member() const { return announcements.last_active(registry.all_ranks()).value_or(0); }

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
    Announcements announcements{control};
    std::int64_t steps = 0;
};

}  // namespace tutti::train::detail
