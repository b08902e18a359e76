#pragma once

#include <tutti/log.hpp>

#include <string_view>

#include "base/log_writer.hpp"

namespace tutti::detail {

/// Whether a record of this level would be written.
bool is_logged(LogLevel level) noexcept;

/// Queues `message` for the sink, or for stderr as "tutti: rank R: `message`". It never waits, so any thread may call
/// it under any lock.
void log(LogLevel level, std::string_view message) noexcept;

inline void log_warning(std::string_view message) noexcept { log(LogLevel::warning, message); }
inline void log_error(std::string_view message) noexcept { log(LogLevel::error, message); }

/// For the program's own call, which holds no lock. The record comes before what the program prints next.
inline void log_warning_and_flush(std::string_view message) noexcept {
    log_warning(message);
    flush_log();
}

/// On whose behalf records are written.
struct LogIdentity {
    int rank = -1;  ///< The R of a line. A negative one is left out.
    LogLevel least = LogLevel::warning;
};

/// For the records of threads that are in no `LogScope`.
void set_default_log_identity(LogIdentity identity) noexcept;

/// Tells the log which of the process's ranks this thread works for, while it lives.
class LogScope {
public:
    explicit LogScope(LogIdentity identity) noexcept;
    LogScope(const LogScope&) = delete;
    ~LogScope();

    /// That of the innermost scope, or the default.
    static LogIdentity current() noexcept;

private:
    LogIdentity identity_;
    const LogScope* outer_;
};

}  // namespace tutti::detail
