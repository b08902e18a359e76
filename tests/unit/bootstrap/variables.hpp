#pragma once

#include <cstdlib>
#include <map>

#include "unit/control/checks.hpp"

namespace tutti::detail {

using Variables = std::map<std::string, std::string>;

inline void use_only(const Variables& variables) {
    ::clearenv();
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
}

void check_refused(const auto& action, std::string_view culprit) {
    const Error error = error_of(action);
    INFO(std::string(error.what()));
    CHECK(error.code() == Errc::invalid_argument);
    CHECK(std::string_view(error.what()).starts_with(culprit));
}

}  // namespace tutti::detail
