#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::detail {

/// Whether joining may change the environment, even for a moment.
enum class EnvironmentUse : std::uint8_t { may_change, read_only };

/// A warning for each `TUTTI_*` variable that means nothing.
std::vector<std::string> unknown_variable_warnings();

}  // namespace tutti::detail
