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
#include <optional>
#include <set>
#include <string_view>
#include <tuple>

#include "base/text.hpp"
#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// `subject` is where the value came from, and the value: `TUTTI_TIMEOUT="soon"`.
[[noreturn]] void reject(std::string_view subject, std::string_view problem) {
    throw Error(Errc::invalid_argument, fmt::format("{} {}", subject, problem));
}

std::string assignment_text(std::string_view variable, std::string_view value) {
    return fmt::format("{}={}", variable, quote(value));
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
    return text.substr(0, text.find_last_not_of(spaces) + 1);
}

/// The kind of a setting that is a span of time.
struct Duration {
    using Value = milliseconds;
    using Exact = std::chrono::duration<double, std::milli>;
    static constexpr std::chrono::days longest{365};

    milliseconds shortest = 1ms;

    Value parse(std::string_view text, std::string_view subject) const {
        constexpr std::array<std::pair<std::string_view, milliseconds>, 5> units{
            {{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"min", 1min}, {"h", 1h}}};
        double number = 0;
        const char* const end = std::to_address(text.end());
        const auto [rest, error] =
            std::from_chars(std::to_address(text.begin()), end, number, std::chars_format::fixed);
        for (const auto& [unit, length] : units) {
            if (error == std::errc{} && trim({rest, end}) == unit) return check(number * length, subject);
        }
        reject(subject, "is not a duration: write a number and a unit (ms, s, min or h), such as 30s");
    }

    Value check(Exact value, std::string_view subject) const {
        const bool in_range = value.count() >= Exact(shortest).count() && value.count() <= Exact(longest).count();
        if (in_range) return std::chrono::round<milliseconds>(value);
        reject(subject, fmt::format("is out of range: give at least {} and at most {} days", duration_text(shortest),
                                    longest.count()));
    }

    static std::string text(Value value) { return duration_text(value); }
};

struct AlgorithmName {
    using Value = std::string;

    static Value parse(std::string_view text, std::string_view subject) { return check(text, subject); }

    static Value check(std::string_view value, std::string_view subject) {
        std::set<std::string_view> names;
        for (const Algorithm& algorithm : algorithms()) names.insert(algorithm.name);
        if (value == "auto" || names.contains(value)) return Value(value);
        reject(subject, fmt::format("is not an algorithm: give auto, or one of {}", fmt::join(names, ", ")));
    }

    static std::string text(std::string_view value) { return quote(value); }
};

template <class Kind>
struct Setting {
    std::string_view name;
    Kind kind;
    std::optional<typename Kind::Value> Config::* given;
    typename Kind::Value Settings::* result;

    std::string variable() const {
        std::string text = "TUTTI_";
        for (const char letter : name) text += static_cast<char>(std::toupper(letter));
        return text;
    }

    void read(const Config& config, Settings& settings) const {
        if (const auto& value = config.*given) {
            settings.*result = kind.check(*value, fmt::format("Config::{} = {}", name, kind.text(*value)));
        } else if (const char* const text = std::getenv(variable().c_str())) {
            settings.*result = kind.parse(trim(text), assignment_text(variable(), text));
        }
    }
};

constexpr std::tuple all_settings{
    Setting<Duration>{"timeout", {}, &Config::timeout, &Settings::timeout},
    Setting<Duration>{"stall_warning", {}, &Config::stall_warning, &Settings::stall_warning},
    Setting<Duration>{"liveness", {.shortest = 100ms}, &Config::liveness, &Settings::liveness},
    Setting<Duration>{"startup_timeout", {}, &Config::startup_timeout, &Settings::startup_timeout},
    Setting<AlgorithmName>{"algorithm", {}, &Config::algorithm, &Settings::algorithm},
};

void for_each_setting(const auto& visit) {
    std::apply([&](const auto&... setting) { (visit(setting), ...); }, all_settings);
}

constexpr const char* rank_variable = "TUTTI_RANK";
constexpr const char* size_variable = "TUTTI_SIZE";
constexpr const char* local_rank_variable = "TUTTI_LOCAL_RANK";
constexpr const char* coordinator_variable = "TUTTI_COORDINATOR";
constexpr const char* virtual_host_variable = "TUTTI_VIRTUAL_HOST";
constexpr std::array launcher_variables{rank_variable, size_variable, local_rank_variable, coordinator_variable,
                                        virtual_host_variable};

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

Settings read_settings(const Config& config) {
    Settings settings;
    for_each_setting([&](const auto& setting) { setting.read(config, settings); });
    return settings;
}

std::vector<std::string> unknown_variable_warnings() {
    constexpr std::size_t likely_slip = 3;
    std::vector<std::string> known(launcher_variables.begin(), launcher_variables.end());
    for_each_setting([&](const auto& setting) { known.push_back(setting.variable()); });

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
