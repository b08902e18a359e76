#pragma once

#include <string>
#include <vector>

namespace tutti::detail {

/// A warning for each `TUTTI_*` variable that means nothing.
std::vector<std::string> unknown_variable_warnings();

}  // namespace tutti::detail
