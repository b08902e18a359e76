#include "base/log.hpp"

#include <atomic>
#include <utility>

namespace tutti::detail {

namespace {

std::atomic<int> log_rank = -1;
std::atomic<LogLevel> least_level = LogLevel::warning;
constinit thread_local const LogScope* innermost_log_scope = nullptr;

}  // namespace

bool is_logged(LogLevel level) noexcept { return level >= LogScope::current().least; }

void log(LogLevel level, std::string_view message) noexcept {
    if (is_logged(level)) queue_log_record({level, LogScope::current().rank, message});
}

void set_default_log_identity(LogIdentity identity) noexcept {
    log_rank = identity.rank;
    least_level = identity.least;
}

LogScope::LogScope(LogIdentity identity) noexcept
    : identity_(identity), outer_(std::exchange(innermost_log_scope, this)) {}

LogScope::~LogScope() { innermost_log_scope = outer_; }

LogIdentity LogScope::current() noexcept {
    return innermost_log_scope != nullptr ? innermost_log_scope->identity_ : LogIdentity{log_rank, least_level};
}

}  // namespace tutti::detail
