#pragma once

#include <tutti/config.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ports.hpp"

namespace tutti::detail {

inline constexpr int most_lanes = 16;
inline constexpr int most_threads = 256;

/// A `Config` with the variables and the defaults filled in. What is still empty is chosen as the job starts.
struct Settings {
    std::chrono::milliseconds timeout = std::chrono::minutes(30);
    std::chrono::milliseconds stall_warning = std::chrono::seconds(60);
    std::chrono::milliseconds liveness = std::chrono::seconds(30);
    std::chrono::milliseconds startup_timeout = std::chrono::minutes(5);
    std::string algorithm = "auto";
    std::optional<int> lanes;
    std::optional<int> threads;
    std::optional<bool> hierarchical;
    std::optional<int> group_size;
    bool reproducible = false;
    std::vector<std::string> interfaces;
    Ports ports;
    std::optional<bool> encrypt;
    std::optional<bool> gpu;
    bool library_crosses_hosts = true;  ///< The devices' collective library.
    int flight_recorder = 6;
    std::string tuning;  ///< A path, or empty.
    LogLevel log_level = LogLevel::warning;
    std::string trace;  ///< A path, or empty.
};

/// Takes each setting from `config`, or else from its variable. Throws `Errc::invalid_argument` for a bad value.
Settings read_settings(const Config& config);

std::vector<std::string> setting_variables();

/// What must be the same on all ranks, in words: {"the setting `lanes`", "4"}, ...
std::vector<std::pair<std::string, std::string>> shared_settings(const Settings& settings);

std::string assignment_text(std::string_view variable, std::string_view value);

}  // namespace tutti::detail
