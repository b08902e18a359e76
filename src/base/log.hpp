#pragma once

#include <tutti/log.hpp>

#include <string_view>

namespace tutti::detail {

/// Whether a record of this level would be written.
bool is_logged(LogLevel level) noexcept;

/// Gives `message` to the sink, or writes "tutti: rank R: `message`" to stderr in one piece. Any thread may call it.
void log(LogLevel level, std::string_view message) noexcept;

inline void log_warning(std::string_view message) noexcept { log(LogLevel::warning, message); }
inline void log_error(std::string_view message) noexcept { log(LogLevel::error, message); }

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

/// See `set_log_sink`.
void redirect_log(LogSink sink);

}  // namespace tutti::detail
