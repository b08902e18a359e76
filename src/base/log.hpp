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

/// Sets the R of later lines. Until then they name no rank.
void set_log_rank(int rank) noexcept;

void set_log_level(LogLevel least) noexcept;

/// See `set_log_sink`.
void redirect_log(LogSink sink);

}  // namespace tutti::detail
