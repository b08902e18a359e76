#include "bootstrap/environment.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>
#include <string_view>

#include "base/text.hpp"
#include "bootstrap/key.hpp"
#include "bootstrap/settings.hpp"

namespace tutti::detail {

namespace {

constexpr const char* rank_variable = "TUTTI_RANK";
constexpr const char* size_variable = "TUTTI_SIZE";
constexpr const char* local_rank_variable = "TUTTI_LOCAL_RANK";
constexpr const char* coordinator_variable = "TUTTI_COORDINATOR";
constexpr const char* virtual_host_variable = "TUTTI_VIRTUAL_HOST";
constexpr std::array launcher_variables{rank_variable,        size_variable,         local_rank_variable,
                                        coordinator_variable, virtual_host_variable, "TUTTI_LAUNCHED"};

/// The value of a variable that the launcher always sets, given that it has set `witness`.
std::string_view required(const char* variable, const char* witness) {
    const char* const text = std::getenv(variable);
    if (text != nullptr && *text != '\0') return text;
    reject(variable, fmt::format("has no value, though the environment has {}: start the program with `tutti run`, or "
                                 "unset all of {} to run it alone",
                                 witness, fmt::join(launcher_variables, ", ")));
}

int required_number(const char* variable, const char* witness, int lowest, int highest) {
    const std::string_view text = required(variable, witness);
    int number = 0;
    const char* const end = std::to_address(text.end());
    const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, number);
    if (error == std::errc{} && rest == end && number >= lowest && number <= highest) return number;
    reject(assignment_text(variable, text),
           fmt::format("is not a whole number from {} to {}: leave it to `tutti run` to set", lowest, highest));
}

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
    std::vector<std::string> known(launcher_variables.begin(), launcher_variables.end());
    known.emplace_back(key_variable);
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

Placement read_placement() {
    const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
    const auto* const witness = std::ranges::find_if(launcher_variables, is_set);
    if (witness == launcher_variables.end()) return {};

    Placement placement;
    placement.size = required_number(size_variable, *witness, 1, std::numeric_limits<int>::max());
    placement.rank = required_number(rank_variable, *witness, 0, placement.size - 1);
    required_number(local_rank_variable, *witness, 0, placement.size - 1);
    placement.coordinator = required(coordinator_variable, *witness);
    if (const char* const host = std::getenv(virtual_host_variable)) placement.virtual_host = host;
    return placement;
}

}  // namespace tutti::detail
