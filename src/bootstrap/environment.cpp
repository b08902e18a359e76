#include "bootstrap/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string_view>
#include <utility>

#include "base/text.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"

namespace tutti::detail {

namespace {

/// How many letters must be added, dropped or replaced to make `known` of `name`, whatever the case of `name`.
std::size_t edit_distance(std::string_view name, std::string_view known) {
    std::vector<std::size_t> row(known.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const unsigned char letter : name) {
        std::size_t diagonal = row[0]++;
        for (std::size_t column = 1; column < row.size(); ++column) {
            const std::size_t replaced = diagonal + (std::toupper(letter) == known[column - 1] ? 0 : 1);
            diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::vector<std::string> unknown_variable_warnings() {
    constexpr std::size_t likely_slip = 3;
    std::vector<std::string> known = placement_variables();
    std::ranges::copy(setting_variables(), std::back_inserter(known));

    std::vector<std::string> warnings;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view assignment = *entry;
        const std::string_view name = assignment.substr(0, assignment.find('='));
        if (!name.starts_with("TUTTI_") || std::ranges::find(known, name) != known.end()) continue;

        const auto distance = [&](const std::string& candidate) { return edit_distance(name, candidate); };
        const std::string& nearest = *std::ranges::min_element(known, {}, distance);
        warnings.push_back(fmt::format("the variable {} is not a setting, and is ignored", quote(name)));
        if (distance(nearest) <= likely_slip) warnings.back() += fmt::format("; did you mean {}?", nearest);
    }
    return warnings;
}

}  // namespace tutti::detail
