#include "base/log.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

namespace tutti::detail {

namespace {

std::atomic<int> log_rank = -1;
std::atomic<LogLevel> least_level = LogLevel::warning;
constinit thread_local const LogScope* innermost_log_scope = nullptr;

// Neither is ever destroyed, since tutti's threads may log while the process exits.
constinit std::mutex sink_mutex;
constinit std::atomic<LogSink*> log_sink = nullptr;
constinit thread_local bool is_in_sink = false;

bool give_to_sink(const LogRecord& record) noexcept try {
    if (log_sink == nullptr || is_in_sink) return false;
    const std::scoped_lock hold(sink_mutex);
    const LogSink* const sink = log_sink;
    is_in_sink = true;
    if (sink != nullptr) (*sink)(record);
    is_in_sink = false;
    return sink != nullptr;
} catch (...) {
    is_in_sink = false;
    return false;
}

std::unique_ptr<LogSink> exchange_sink(std::unique_ptr<LogSink> sink) {
    const std::scoped_lock hold(sink_mutex);
    return std::unique_ptr<LogSink>(log_sink.exchange(sink.release()));
}

/// A sink may refer to statics that `exit` destroys. One that has called `exit` itself never returns.
void retire_sink() {
    if (is_in_sink) {
        [[maybe_unused]] static const LogSink* const running = log_sink.exchange(nullptr);
        sink_mutex.unlock();
    } else {
        exchange_sink(nullptr);
    }
}

void lock_for_fork() {
    if (!is_in_sink) sink_mutex.lock();
}

void unlock_after_fork() {
    if (!is_in_sink) sink_mutex.unlock();
}

// A forked child must not find the mutex locked. The earliest handler locks last and unlocks first, so others may log.
// The priority makes it the earliest whatever the order of linking.
[[gnu::constructor(101)]] void guard_forks() { ::pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork); }

bool is_stderr_on_network() noexcept {
    int family = AF_UNSPEC;
    socklen_t size = sizeof family;
    ::getsockopt(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN, &family, &size);
    return family == AF_INET || family == AF_INET6;
}

// UCX connects at first use, and its socket becomes descriptor 2 if the program has closed stderr by then.
const bool was_stderr_on_network = is_stderr_on_network();

}  // namespace

bool is_logged(LogLevel level) noexcept { return level >= LogScope::current().least; }

void log(LogLevel level, std::string_view message) noexcept {
    const int rank = LogScope::current().rank;
    if (!is_logged(level) || give_to_sink({level, rank, message})) return;
    if (!was_stderr_on_network && is_stderr_on_network()) return;
    const auto length = static_cast<int>(message.size());
    if (rank >= 0) {
        std::fprintf(stderr, "tutti: rank %d: %.*s\n", rank, length, message.data());
    } else {
        std::fprintf(stderr, "tutti: %.*s\n", length, message.data());
    }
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

void redirect_log(LogSink sink) {
    [[maybe_unused]] static const int once = std::atexit(retire_sink);
    exchange_sink(sink ? std::make_unique<LogSink>(std::move(sink)) : nullptr);
}

}  // namespace tutti::detail
