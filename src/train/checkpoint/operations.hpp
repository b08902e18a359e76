#pragma once

#include <tutti/task.hpp>

#include <cstdint>
#include <optional>

#include "train/checkpoint/call.hpp"

namespace tutti::detail::checkpoint {

Task<> save(CheckpointCall call);
Task<std::optional<std::int64_t>> load(CheckpointCall call);

}  // namespace tutti::detail::checkpoint
