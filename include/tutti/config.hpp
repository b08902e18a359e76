#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace tutti {

/// A rank's settings. One that is left empty comes from its variable, `TUTTI_<SETTING>`, or else has its default.
struct Config {
    /// The deadline of an operation that names none. Default: 30 minutes.
    std::optional<std::chrono::milliseconds> timeout{};

    /// How long an operation waits before a warning names the absent ranks. Default: 60 seconds.
    std::optional<std::chrono::milliseconds> stall_warning{};

    /// How long a frozen or cut-off rank may stay silent before it counts as lost. Default: 30 seconds.
    std::optional<std::chrono::milliseconds> liveness{};

    /// How long a rank waits for the others to join. Default: 5 minutes.
    std::optional<std::chrono::milliseconds> startup_timeout{};

    /// The algorithm for every collective that has one of this name, whatever the size. It must be the same on all
    /// ranks. Default: "auto".
    std::optional<std::string> algorithm{};
};

}  // namespace tutti
