#pragma once

#include <tutti/task.hpp>

#include <cstdint>
#include <optional>

#include "train/checkpoint/agreement.hpp"

namespace tutti::detail::checkpoint {

Task<> save(Request request);
Task<std::optional<std::int64_t>> load(Request request);

}  // namespace tutti::detail::checkpoint
