#pragma once

#include <doctest/doctest.h>
#include <tutti/error.hpp>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

using Ranks = std::vector<int>;

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// What `action` throws. The test fails if it throws nothing.
Error error_of(const auto& action) {
    try {
        action();
    } catch (const Error& error) {
        return error;
    }
    throw std::logic_error("no error was thrown");
}

}  // namespace tutti::detail
