#pragma once

#include <tutti/task.hpp>

#include <cstdint>
#include <vector>

#include "train/trainer/registry.hpp"
#include "train/trainer/strategy_checks.hpp"

namespace tutti::train::detail {

/// What the sharers of a parameter have agreed about its gradient's storage.
struct GradientStorage {
    bool is_allocated = true;  ///< By the trainer, on all of them.
    std::uint64_t places = 0;  ///< A digest of which of them have it on the host, and which on a device.
};

/// What `check_models` finds out about all members' parameters.
struct ModelFacts {
    std::vector<GradientStorage> storage;  ///< By parameter.
    bool is_uniform = true;                ///< All members share all parameters.
    bool has_subsets = false;              ///< Some parameter that is not local is not shared by all.
};

/// Throws `Errc::mismatch` on all members of `set` if they differ in their strategies or parameters.
Task<ModelFacts> check_models(ProcessSet set, const Strategy& strategy, const Registry& registry);

}  // namespace tutti::train::detail
