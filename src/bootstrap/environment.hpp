// What a rank learns from its environment: its settings, and its place in the job.
#pragma once

#include <tutti/config.hpp>

#include <chrono>
#include <string>
#include <vector>

namespace tutti::detail {

/// A `Config` with every setting filled in.
struct Settings {
    std::chrono::milliseconds timeout = std::chrono::minutes(30);
    std::chrono::milliseconds stall_warning = std::chrono::seconds(60);
    std::chrono::milliseconds liveness = std::chrono::seconds(30);
    std::chrono::milliseconds startup_timeout = std::chrono::minutes(5);
    std::string algorithm = "auto";
};

/// Takes each setting from `config`, or else from its variable. Throws `Errc::invalid_argument` for a bad value.
Settings read_settings(const Config& config);

/// A warning for each `TUTTI_*` variable that means nothing.
std::vector<std::string> unknown_variable_warnings();

struct Placement {
    int rank = 0;
    int size = 1;
    std::string coordinator{};   ///< Its address. Empty when no launcher started this process.
    std::string virtual_host{};  ///< Ranks for which this differs act as if they were on different hosts.
};

/// Throws `Errc::invalid_argument` if the launcher's variables are malformed, or only some of them are set.
Placement read_placement();

}  // namespace tutti::detail
