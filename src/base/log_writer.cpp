#include "base/log_writer.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/file_io.hpp"
#include "base/keep_for_ever.hpp"
#include "base/log_queue.hpp"
#include "base/run_clock.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::seconds flush_limit{1};
constexpr std::chrono::seconds sink_limit{5};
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

/// Never blocks beyond `deadline`, since a pipe that polls as writable has room for `PIPE_BUF` bytes.
bool write_to_stderr_by(RunClock::time_point deadline, std::string_view line) noexcept {
    while (!line.empty()) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - RunClock::now());
        pollfd stream{STDERR_FILENO, POLLOUT, 0};
        if (left.count() <= 0) return false;
        if (::poll(&stream, 1, static_cast<int>(left.count())) <= 0) continue;
        if (stream.revents != POLLOUT) return false;
        const std::string_view part(line.data(), std::min<std::size_t>(line.size(), PIPE_BUF));
        write_to_stderr(part);
        line.remove_prefix(part.size());
    }
    return true;
}

/// The sink or stderr, with the records that wait for it.
struct Output {
    struct Write {
        std::uint64_t number;  // how many entries came before
        RunClock::time_point began;
    };

    std::uint64_t written() const noexcept { return write ? write->number : queue.popped(); }
    bool is_idle() const noexcept { return written() == queue.pushed(); }

    /// A write that is stuck uses up the limit once, however many wait for it.
    RunClock::time_point deadline(std::chrono::seconds limit) const noexcept {
        return (write ? write->began : RunClock::now()) + limit;
    }

    LogQueue::Entry begin_write() noexcept {
        write = {queue.popped(), RunClock::now()};
        return queue.take();
    }

    LogQueue queue;
    std::optional<Write> write;
    bool has_writer = false;
    bool is_behind = false;  // a flush has waited in vain, and the queue has not been empty since
};

constinit thread_local bool is_in_sink = false;
constinit Output to_sink;  // its queue is empty while there is no sink
constinit Output to_stderr;

/// Its mutex guards the outputs too, and is never held while a record is written.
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
        Output& output = sink_ != nullptr ? to_sink : to_stderr;
        output.queue.push(record);
        is_idle_ = false;
        start_thread(output);
    }

    void flush() noexcept {
        if (is_idle_) return;
        Lock hold(mutex_);
        const RunClock::time_point latest = RunClock::now() + flush_limit;
        for (Output* const output : {&to_sink, &to_stderr}) {
            if (!output->is_behind && !await(hold, *output, std::min(latest, output->deadline(flush_limit))))
                output->is_behind = !output->is_idle();
        }
        // The program must not run on, and perhaps exit with another status, once its sink has called `exit`.
        if (sink_exited_ && !is_in_sink)
            changed_.wait_until(hold, *sink_exited_ + last_flush_limit, [] { return false; });
    }

    void drain() noexcept {
        if (is_idle_) return;
        Lock hold(mutex_);
        if (!await(hold, to_sink, to_sink.deadline(sink_limit))) pass_over_sink(hold);
        hold.unlock();
        flush();
    }

    /// A sink may refer to statics that `exit` destroys, so it is retired before them.
    void retire_sink() noexcept {
        Lock hold(mutex_);
        if (sink_ == nullptr) return;
        if (is_in_sink) sink_exited_ = RunClock::now();
        await(hold, to_sink, to_sink.deadline(sink_limit));
        std::unique_ptr<LogSink> sink(std::exchange(sink_, nullptr));
        pass_over_sink(hold);
        if (in_use_ != nullptr) keep_for_ever(std::move(sink));
        hold.unlock();  // before the sink is destroyed
    }

    void finish() noexcept {
        if (is_idle_) return;
        retire_sink();
        Lock hold(mutex_);
        const RunClock::time_point began = RunClock::now();
        await(hold, to_stderr, began + last_flush_limit - waited_to_finish_);
        waited_to_finish_ += RunClock::now() - began;
    }

    void redirect(std::unique_ptr<LogSink> sink) {
        flush();
        Lock hold(mutex_);
        std::unique_ptr<LogSink> old(std::exchange(sink_, sink.release()));
        if (sink_ == nullptr) divert_queue();
        if (is_in_sink) return keep_for_ever(std::move(old));
        changed_.wait(hold, [&] { return !old || in_use_ != old.get(); });
        hold.unlock();  // before the sink is destroyed
    }

    void before_fork() noexcept { mutex_.lock(); }
    void after_fork_in_parent() noexcept { mutex_.unlock(); }

    /// The parent writes what was queued. A sink that was running may have locked something for good.
    void after_fork_in_child() noexcept {
        if (std::exchange(in_use_, nullptr) != nullptr) keep_for_ever(std::exchange(sink_, nullptr));
        std::construct_at(&changed_);  // its waiters are not in this process
        for (Output* const output : {&to_sink, &to_stderr}) {
            output->queue.clear();
            output->write.reset();
            output->has_writer = output->is_behind = false;
        }
        is_idle_ = true;
        given_.reset();
        sink_exited_.reset();
        waited_to_finish_ = {};
        mutex_.unlock();
    }

private:
    using Lock = std::unique_lock<std::mutex>;

    /// If the system refuses, the records wait for the next attempt.
    static bool start_thread(Output& output) noexcept {
        if (output.has_writer || output.queue.empty()) return true;
        const SignalBlock block;
        const auto run = [](void* argument) -> void* {
            ::pthread_setname_np(::pthread_self(), "tutti-log");
            instance().write_records(*static_cast<Output*>(argument));
            return nullptr;
        };
        pthread_t thread{};
        output.has_writer = ::pthread_create(&thread, nullptr, run, &output) == 0;
        if (output.has_writer) ::pthread_detach(thread);
        return output.has_writer;
    }

    void write_records(Output& output) noexcept {
        Lock hold(mutex_);
        while (!output.queue.empty()) {
            const LogQueue::Entry entry = output.begin_write();
            if (&output == &to_sink) {
                give_to_sink(hold, entry.record);
            } else {
                hold.unlock();
                write_to_stderr(entry.line);
                hold.lock();
            }
            end_write(output);
        }
        output.has_writer = false;
    }

    /// A process that can start no thread must still be able to say so.
    void write_without_thread(Lock& hold, RunClock::time_point deadline) noexcept {
        to_stderr.has_writer = true;
        for (bool has_room = true; has_room && !to_stderr.queue.empty() && RunClock::now() < deadline;) {
            const LogQueue::Entry entry = to_stderr.begin_write();
            hold.unlock();
            has_room = write_to_stderr_by(deadline, entry.line);
            hold.lock();
            end_write(to_stderr);
        }
        to_stderr.has_writer = false;
    }

    void end_write(Output& output) noexcept {
        output.write.reset();
        if (output.is_idle()) output.is_behind = false;
        is_idle_ = to_sink.is_idle() && to_stderr.is_idle();
        changed_.notify_all();
    }

    void give_to_sink(Lock& hold, const LogRecord& record) noexcept {
        const LogSink* const sink = in_use_ = sink_;
        given_ = record;
        hold.unlock();
        bool has_thrown = false;
        is_in_sink = true;
        try {
            (*sink)(record);
        } catch (...) {
            has_thrown = true;
        }
        is_in_sink = false;
        hold.lock();
        if (has_thrown) divert_given();
        given_.reset();
        in_use_ = nullptr;
    }

    void divert_given() noexcept {
        if (given_) to_stderr.queue.push(*given_);
        given_.reset();
        start_thread(to_stderr);
    }

    void divert_queue() noexcept {
        to_sink.queue.move_all_to(to_stderr.queue);
        start_thread(to_stderr);
        changed_.notify_all();
    }

    /// Sends to stderr all that the sink has not finished with, and waits for the call that is running.
    void pass_over_sink(Lock& hold) noexcept {
        if (!is_in_sink) divert_given();
        divert_queue();
        await(hold, to_sink, to_sink.deadline(sink_limit));
    }

    /// Returns whether the records that are queued now were written by `deadline`.
    bool await(Lock& hold, Output& output, RunClock::time_point deadline) noexcept {
        if (&output == &to_sink && is_in_sink) return false;
        const std::uint64_t last = output.queue.pushed();
        const auto is_written = [&] { return output.written() >= last; };
        if (start_thread(output)) return changed_.wait_until(hold, deadline, is_written);
        &output == &to_sink ? divert_queue() : write_without_thread(hold, deadline);
        return is_written();
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<bool> is_idle_ = true;
    LogSink* sink_ = nullptr;
    const LogSink* in_use_ = nullptr;  // the sink that is running
    std::optional<LogRecord> given_;   // the record of that call, unless stderr has it too
    std::optional<RunClock::time_point> sink_exited_;
    RunClock::duration waited_to_finish_{};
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

void drain_log() noexcept { LogWriter::instance().drain(); }

void finish_log() noexcept { LogWriter::instance().finish(); }

void redirect_log(LogSink sink) {
    [[maybe_unused]] static const int once = std::atexit([] { LogWriter::instance().retire_sink(); });
    LogWriter::instance().redirect(sink ? std::make_unique<LogSink>(std::move(sink)) : nullptr);
}

}  // namespace tutti::detail
