#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tutti {

/// How severe a record is. `Config::log_level` lets through the records that are at least as severe as it.
enum class LogLevel : std::uint8_t {
    debug,    ///< Each set that is made, and each rank that leaves.
    info,     ///< Joining, leaving, lost ranks and failed sets.
    warning,  ///< Something may be wrong, and the job goes on.
    error,    ///< An error that no future will throw, or that ends the program.
    off,      ///< No record has this level.
};

/// "debug", "warning" and so on.
constexpr std::string_view name_of(LogLevel level) noexcept {
    constexpr std::array names{"debug", "info", "warning", "error", "off"};
    return level <= LogLevel::off ? names[static_cast<std::size_t>(level)] : "unknown";
}

struct LogRecord {
    LogLevel level = LogLevel::info;
    int rank = -1;               ///< The world rank that it is about, or -1 if that is alone or not known.
    std::string_view message{};  ///< Without a final newline. It is valid until the sink returns.
};

using LogSink = std::function<void(const LogRecord&)>;

/// Sends this process's log to `sink`, or to stderr again if that is empty. Once it returns, the old sink is not
/// running and is never called again. It needs no `Runtime`.
///
/// The sink is called on a thread of tutti's, one record at a time and in order, and must not call tutti. A slow sink
/// holds up no operation: records wait for it in a bounded queue. Leaving a job waits for them within a limit, and
/// sends the rest to stderr. A record also goes to stderr if the sink throws, if no thread can be started, and once
/// `exit` has begun to destroy the static objects that were made before the first sink was set.
TUTTI_API void set_log_sink(LogSink sink);

}  // namespace tutti
