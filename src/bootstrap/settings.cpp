#include "bootstrap/settings.hpp"

#include <tutti/error.hpp>

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <set>
#include <tuple>

#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "collectives/algorithms/algorithms.hpp"
#include "control/address.hpp"

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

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

    static Value parse(std::string_view value, std::string_view subject) {
        std::set<std::string_view> names;
        for (const Algorithm& algorithm : algorithms()) names.insert(algorithm.name);
        if (value == "auto" || names.contains(value)) return Value(value);
        reject(subject, fmt::format("is not an algorithm: give auto, or one of {}", fmt::join(names, ", ")));
    }
};

struct Number {
    using Value = int;

    int highest;
    int lowest = 1;

    Value parse(std::string_view text, std::string_view subject) const {
        return check(number_in<int>(text).value_or(-1), subject);
    }

    Value check(int value, std::string_view subject) const {
        if (value >= lowest && value <= highest) return value;
        reject(subject, fmt::format("is not a whole number from {} to {}", lowest, highest));
    }

    static std::string text(int value) { return fmt::to_string(value); }
};

struct Switch {
    using Value = bool;

    static Value parse(std::string_view text, std::string_view subject) {
        constexpr std::array<std::string_view, 8> words{"0", "1", "false", "true", "no", "yes", "off", "on"};
        const std::string word = boost::to_lower_copy(std::string(text), std::locale::classic());
        const auto* const found = std::ranges::find(words, word);
        if (found == words.end()) reject(subject, "is neither on nor off: give 1 or 0");
        return (found - words.begin()) % 2 == 1;
    }

    static Value check(bool value, std::string_view /*subject*/) { return value; }
    static std::string text(bool value) { return fmt::to_string(value); }
};

/// Names with commas between them.
struct Interfaces {
    using Value = std::string;

    static std::vector<std::string> parse(std::string_view text, std::string_view subject) {
        std::vector<std::string> names;
        for (const std::string_view item : split_list(text)) names.emplace_back(trim(item));
        if (names.size() <= most_lanes && std::ranges::none_of(names, &std::string::empty)) return names;
        reject(subject, fmt::format("is not a list of 1 to {} network interfaces, such as eth0,eth1", most_lanes));
    }
};

/// "first-last", or one port.
struct PortRange {
    using Value = std::string;

    static Ports parse(std::string_view text, std::string_view subject) {
        const std::size_t dash = text.find('-');
        const auto first = parse_port(trim(text.substr(0, dash)));
        const auto last = dash == std::string_view::npos ? first : parse_port(trim(text.substr(dash + 1)));
        if (first && last && *first <= *last) return {*first, *last};
        reject(subject, "is not a range of ports from 1 to 65535, such as 50000-50100");
    }
};

struct Level {
    using Value = LogLevel;

    static Value parse(std::string_view text, std::string_view subject) {
        int index = 0;
        while (static_cast<Value>(index) <= LogLevel::off && name_of(static_cast<Value>(index)) != text) ++index;
        return check(static_cast<Value>(index), subject);
    }

    static Value check(Value value, std::string_view subject) {
        if (value <= LogLevel::off) return value;
        reject(subject, "is not a level: give debug, info, warning, error or off");
    }

    static std::string text(Value value) { return std::string(name_of(value)); }
};

/// Whoever uses the file checks it.
struct FileName {
    using Value = std::string;

    static Value parse(std::string_view text, std::string_view /*subject*/) { return Value(text); }
};

/// A `Kind` can `parse` text. If its field in `Config` is not text, it can also `check` a value and write it as `text`.
template <class Kind, class Result = typename Kind::Value>
struct Setting {
    std::string_view name;
    Kind kind;
    std::optional<typename Kind::Value> Config::* given;
    Result Settings::* result;

    std::string variable() const { return "TUTTI_" + boost::to_upper_copy(std::string(name), std::locale::classic()); }

    void read(const Config& config, Settings& settings) const {
        if (const auto& value = config.*given) {
            if constexpr (std::same_as<typename Kind::Value, std::string>) {
                settings.*result = kind.parse(*value, fmt::format("Config::{} = {}", name, quote(*value)));
            } else {
                settings.*result = kind.check(*value, fmt::format("Config::{} = {}", name, kind.text(*value)));
            }
        } else if (const char* const text = std::getenv(variable().c_str())) {
            if (trim(text) != "auto") settings.*result = kind.parse(trim(text), assignment_text(variable(), text));
        }
    }
};

constexpr std::tuple all_settings{
    Setting<Duration>{"timeout", {}, &Config::timeout, &Settings::timeout},
    Setting<Duration>{"stall_warning", {}, &Config::stall_warning, &Settings::stall_warning},
    Setting<Duration>{"liveness", {.shortest = 100ms}, &Config::liveness, &Settings::liveness},
    Setting<Duration>{"startup_timeout", {}, &Config::startup_timeout, &Settings::startup_timeout},
    Setting<AlgorithmName>{"algorithm", {}, &Config::algorithm, &Settings::algorithm},
    Setting<Number, std::optional<int>>{"lanes", {most_lanes}, &Config::lanes, &Settings::lanes},
    Setting<Number, std::optional<int>>{"threads", {most_threads}, &Config::threads, &Settings::threads},
    Setting<Switch, std::optional<bool>>{"hierarchical", {}, &Config::hierarchical, &Settings::hierarchical},
    Setting<Number, std::optional<int>>{"group_size", {1 << 20}, &Config::group_size, &Settings::group_size},
    Setting<Switch>{"reproducible", {}, &Config::reproducible, &Settings::reproducible},
    Setting<Interfaces, std::vector<std::string>>{"interface", {}, &Config::interface, &Settings::interfaces},
    Setting<PortRange, Ports>{"ports", {}, &Config::ports, &Settings::ports},
    Setting<Switch, std::optional<bool>>{"encrypt", {}, &Config::encrypt, &Settings::encrypt},
    Setting<Switch, std::optional<bool>>{"gpu", {}, &Config::gpu, &Settings::gpu},
    Setting<Switch>{"nccl_across_hosts", {}, &Config::nccl_across_hosts, &Settings::library_crosses_hosts},
    Setting<Number>{"flight_recorder", {256, 0}, &Config::flight_recorder, &Settings::flight_recorder},
    Setting<FileName>{"tuning", {}, &Config::tuning, &Settings::tuning},
    Setting<Level>{"log_level", {}, &Config::log_level, &Settings::log_level},
    Setting<FileName>{"trace", {}, &Config::trace, &Settings::trace},
};

void for_each_setting(const auto& visit) {
    std::apply([&](const auto&... setting) { (visit(setting), ...); }, all_settings);
}

}  // namespace

Settings read_settings(const Config& config) {
    Settings settings;
    for_each_setting([&](const auto& setting) { setting.read(config, settings); });
    return settings;
}

std::vector<std::string> setting_variables() {
    std::vector<std::string> variables;
    for_each_setting([&](const auto& setting) { variables.push_back(setting.variable()); });
    return variables;
}

std::vector<std::pair<std::string, std::string>> shared_settings(const Settings& settings) {
    const auto text = [](const auto& chosen) { return chosen ? fmt::to_string(*chosen) : "auto"; };
    return {
        {"the setting `algorithm`", quote(settings.algorithm)},
        {"the setting `lanes`", text(settings.lanes)},
        {"the setting `hierarchical`", text(settings.hierarchical)},
        {"the setting `group_size`", text(settings.group_size)},
        {"the setting `reproducible`", fmt::to_string(settings.reproducible)},
        {"the setting `encrypt`", text(settings.encrypt)},
        {"the setting `nccl_across_hosts`", fmt::to_string(settings.library_crosses_hosts)},
        {"the setting `tuning`", settings.tuning.empty() ? "not set" : "set"},
        {"the number of interfaces", fmt::to_string(std::max<std::size_t>(settings.interfaces.size(), 1))},
    };
}

std::string assignment_text(std::string_view variable, std::string_view value) {
    return fmt::format("{}={}", variable, quote(value));
}

}  // namespace tutti::detail
