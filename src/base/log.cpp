#include "base/log.hpp"

#include <pthread.h>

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

// Neither is ever destroyed, since tutti's threads may log while the process exits.
constinit std::mutex sink_mutex;
constinit std::atomic<LogSink*> log_sink = nullptr;

bool give_to_sink(const LogRecord& record) noexcept try {
    if (log_sink == nullptr) return false;
    const std::scoped_lock hold(sink_mutex);
    if (const LogSink* sink = log_sink) {
        (*sink)(record);
        return true;
    }
    return false;
} catch (...) {
    return false;
}

std::unique_ptr<LogSink> exchange_sink(std::unique_ptr<LogSink> sink) {
    const std::scoped_lock hold(sink_mutex);
    return std::unique_ptr<LogSink>(log_sink.exchange(sink.release()));
}

/// A sink may refer to statics that `exit` destroys, and a forked child must not find it locked.
bool guard_sink() {
    const auto unlock = [] { sink_mutex.unlock(); };
    return ::pthread_atfork([] { sink_mutex.lock(); }, unlock, unlock) == 0 &&
           std::atexit([] { exchange_sink(nullptr); }) == 0;
}

}  // namespace

bool is_logged(LogLevel level) noexcept { return level >= least_level.load(std::memory_order_relaxed); }

void log(LogLevel level, std::string_view message) noexcept {
    const int rank = log_rank;
    if (!is_logged(level) || give_to_sink({level, rank, message})) return;
    const auto length = static_cast<int>(message.size());
    if (rank >= 0) {
        std::fprintf(stderr, "tutti: rank %d: %.*s\n", rank, length, message.data());
    } else {
        std::fprintf(stderr, "tutti: %.*s\n", length, message.data());
    }
}

void set_log_rank(int rank) noexcept { log_rank = rank; }

void set_log_level(LogLevel least) noexcept { least_level = least; }

void redirect_log(LogSink sink) {
    [[maybe_unused]] static const bool once = guard_sink();
    exchange_sink(sink ? std::make_unique<LogSink>(std::move(sink)) : nullptr);
}

}  // namespace tutti::detail
