#include "base/log_writer.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/file_io.hpp"
#include "base/keep_for_ever.hpp"
#include "base/log_queue.hpp"
#include "base/run_clock.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::seconds flush_limit{1};
constexpr std::chrono::seconds last_sink_limit{5};
constexpr std::chrono::seconds last_flush_limit{10};

bool is_stderr_on_network() noexcept {
    int family = AF_UNSPEC;
    socklen_t size = sizeof family;
    ::getsockopt(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN, &family, &size);
    return family == AF_INET || family == AF_INET6;
}

// UCX connects at first use, and its socket becomes descriptor 2 if the program has closed stderr by then.
const bool was_stderr_on_network = is_stderr_on_network();

/// It bypasses the C library's stream, whose lock the program may hold or want.
void write_to_stderr(std::string_view line) noexcept {
    if (was_stderr_on_network || !is_stderr_on_network()) write_all(STDERR_FILENO, line);
}

constinit thread_local bool is_in_sink = false;
constinit LogQueue log_queue;

/// Its mutex guards the queue too, and is never held while a record is written.
class LogWriter {
public:
    /// It is never destroyed, since tutti's threads may log while the process exits.
    static LogWriter& instance() noexcept {
        alignas(LogWriter) static std::array<std::byte, sizeof(LogWriter)> room;
        static LogWriter& writer = *new (room.data()) LogWriter;
        return writer;
    }

    void push(const LogRecord& record) noexcept {
        const SignalBlock block;  // a handler that calls `exit` must not find the mutex locked by its own thread
        const std::scoped_lock hold(mutex_);
        log_queue.push(record);
        is_empty_ = false;
        static const std::terminate_handler earlier = std::set_terminate([] {
            finish_log();
            earlier();
        });
        start_thread();
    }

    void flush() noexcept {
        if (is_empty_) return;
        std::unique_lock hold(mutex_);
        await_records(hold, record_began_.value_or(RunClock::now()) + flush_limit);
        // The program must not run on, and perhaps exit with another status, once its sink has called `exit`.
        if (exiting_sink_thread_.value_or(std::this_thread::get_id()) != std::this_thread::get_id())
            changed_.wait_until(hold, ending_began() + last_flush_limit, [] { return false; });
    }

    /// A sink may refer to statics that `exit` destroys, so it is retired before them.
    void retire_sink() noexcept {
        std::unique_lock hold(mutex_);
        if (sink_ == nullptr) return;
        const RunClock::time_point deadline = ending_began() + last_sink_limit;
        await_records(hold, deadline);
        std::unique_ptr<LogSink> sink(std::exchange(sink_, nullptr));
        if (!is_in_sink) changed_.wait_until(hold, deadline + flush_limit, [&] { return in_use_ == nullptr; });
        if (in_use_ != nullptr) {
            keep_for_ever(std::move(sink));
            replace_thread();
        }
        hold.unlock();  // before the sink is destroyed
    }

    void finish() noexcept {
        if (is_empty_) return;
        retire_sink();
        std::unique_lock hold(mutex_);
        await_records(hold, ending_began() + last_flush_limit);
    }

    void redirect(std::unique_ptr<LogSink> sink) {
        flush();
        std::unique_lock hold(mutex_);
        std::unique_ptr<LogSink> old(std::exchange(sink_, sink.release()));
        if (is_in_sink) return keep_for_ever(std::move(old));
        changed_.wait(hold, [&] { return !old || in_use_ != old.get(); });
        hold.unlock();  // before the sink is destroyed
    }

    void before_fork() noexcept { mutex_.lock(); }
    void after_fork_in_parent() noexcept { mutex_.unlock(); }

    /// The parent writes what was queued. A sink that was running may have locked something for good.
    void after_fork_in_child() noexcept {
        if (in_use_ != nullptr) keep_for_ever(std::exchange(sink_, nullptr));
        std::construct_at(&changed_);  // its waiters are not in this process
        log_queue.clear();
        is_empty_ = true;
        ending_began_.reset();
        exiting_sink_thread_.reset();
        disown_thread();
        mutex_.unlock();
    }

private:
    RunClock::time_point ending_began() noexcept {
        if (!ending_began_) ending_began_ = RunClock::now();
        return *ending_began_;
    }

    /// If the system refuses, the records wait for the next attempt.
    bool start_thread() noexcept try {
        if (has_writer_ || log_queue.empty()) return true;
        const SignalBlock block;
        std::thread([this, generation = generation_] {
            ::pthread_setname_np(::pthread_self(), "tutti-log");
            std::unique_lock hold(mutex_);
            write_records(hold, generation);
        }).detach();
        has_writer_ = true;
        return true;
    } catch (const std::exception&) {
        return false;
    }

    void disown_thread() noexcept {
        ++generation_;
        has_writer_ = false;
        in_use_ = nullptr;
        record_began_.reset();
    }

    /// Leaves the thread in the sink, with the record that the sink was given.
    void replace_thread() noexcept {
        disown_thread();
        if (std::exchange(is_in_sink, false)) exiting_sink_thread_ = std::this_thread::get_id();  // it never returns
        pop_record();
        start_thread();
    }

    void await_records(std::unique_lock<std::mutex>& hold, RunClock::time_point deadline) noexcept {
        if (is_in_sink) return;
        if (!start_thread()) {  // a process that has run out of memory must still be able to say so
            has_writer_ = true;
            return write_records(hold, generation_);
        }
        const std::uint64_t last = log_queue.pushed();
        changed_.wait_until(hold, deadline, [&] { return log_queue.popped() >= last; });
    }

    void write_records(std::unique_lock<std::mutex>& hold, std::uint64_t generation) noexcept {
        if (generation != generation_) return;
        while (!log_queue.empty()) {
            const LogQueue::Entry entry = log_queue.front();
            record_began_ = RunClock::now();
            const bool is_taken = sink_ != nullptr && give_to_sink(hold, entry.record);
            if (generation != generation_) return;
            in_use_ = nullptr;
            if (!is_taken) {
                changed_.notify_all();
                hold.unlock();
                write_to_stderr(entry.line);
                hold.lock();
            }
            pop_record();
        }
        record_began_.reset();
        has_writer_ = false;
    }

    bool give_to_sink(std::unique_lock<std::mutex>& hold, const LogRecord& record) noexcept {
        const LogSink* const sink = in_use_ = sink_;
        hold.unlock();
        bool is_taken = true;
        is_in_sink = true;
        try {
            (*sink)(record);
        } catch (...) {
            is_taken = false;
        }
        is_in_sink = false;
        hold.lock();
        return is_taken;
    }

    void pop_record() noexcept {
        log_queue.pop();
        is_empty_ = log_queue.empty();
        changed_.notify_all();
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<bool> is_empty_ = true;
    LogSink* sink_ = nullptr;
    const LogSink* in_use_ = nullptr;  // the sink that is running
    bool has_writer_ = false;
    std::uint64_t generation_ = 0;  // a writer of an earlier one must leave the queue alone
    std::optional<RunClock::time_point> record_began_;
    std::optional<RunClock::time_point> ending_began_;
    std::optional<std::thread::id> exiting_sink_thread_;
};

// The earliest handler of forks locks last and unlocks first, and the earliest handler of `exit` runs last, so all
// others may log. The priority makes these the earliest whatever the order of linking.
[[gnu::constructor(101)]] void guard_log() {
    LogWriter::instance();
    ::pthread_atfork([] { LogWriter::instance().before_fork(); }, [] { LogWriter::instance().after_fork_in_parent(); },
                     [] { LogWriter::instance().after_fork_in_child(); });
    std::atexit(finish_log);
    std::at_quick_exit(finish_log);
}

}  // namespace

void queue_log_record(const LogRecord& record) noexcept { LogWriter::instance().push(record); }

void flush_log() noexcept { LogWriter::instance().flush(); }

void finish_log() noexcept { LogWriter::instance().finish(); }

void redirect_log(LogSink sink) {
    [[maybe_unused]] static const int once = std::atexit([] { LogWriter::instance().retire_sink(); });
    LogWriter::instance().redirect(sink ? std::make_unique<LogSink>(std::move(sink)) : nullptr);
}

}  // namespace tutti::detail
