// Programs that hold up something which heartbeats and deadlines must not depend on.
#include <tutti/train/named.hpp>

#include <fcntl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "rank.hpp"

namespace faults {

namespace {

using namespace std::chrono_literals;

/// Rank 0 waits in vain, with many stall warnings, while the others wait for it on another set.
void time_out_on_rank_0(const tutti::ProcessSet& world, std::chrono::milliseconds timeout) {
    const tutti::ProcessSet other = world.duplicate();
    if (world.rank() == 0) require_error(tutti::Errc::timeout, [&] { other.barrier({.timeout = timeout}).get(); });
    world.barrier().get();
}

void log_an_error(const std::string& text) {
    tutti::Promise promise;
    promise.fail(std::make_exception_ptr(std::runtime_error(text)));
    (void)promise.future();
}

}  // namespace

void fill_stderr(const Arguments& /*arguments*/) {
    std::array<int, 2> ends{};
    require(::pipe2(ends.data(), O_NONBLOCK) == 0, "there is a pipe");
    std::array<char, 4096> bytes{};
    while (::write(ends[1], bytes.data(), bytes.size()) > 0) {
    }
    for (const int end : ends) ::fcntl(end, F_SETFL, 0);
    ::dup2(ends[1], STDERR_FILENO);

    const tutti::Runtime runtime({.stall_warning = 50ms});
    time_out_on_rank_0(runtime.world(), 1500ms);
    for (std::string text; text.find("has waited") == std::string::npos;)
        text.append(bytes.data(), static_cast<std::size_t>(::read(ends[0], bytes.data(), bytes.size())));
}

void block_the_sink(const Arguments& /*arguments*/) {
    static std::atomic<bool> is_stuck = false;
    if (own_rank() == 0) {
        tutti::set_log_sink([](const tutti::LogRecord& /*record*/) {
            is_stuck = true;
            std::this_thread::sleep_for(1h);
        });
    }
    const tutti::Runtime runtime({.stall_warning = 50ms});
    time_out_on_rank_0(runtime.world(), 1500ms);
    if (own_rank() != 0) return;
    require(is_stuck, "the sink is called");
    const pid_t child = ::fork();
    if (child == 0) {
        (void)tutti::Promise().future();  // logs an error
        std::exit(0);                     // NOLINT(concurrency-mt-unsafe)
    }
    int status = 1;
    require(::waitpid(child, &status, 0) == child && status == 0, "a child is not held up");
    log_an_error("the last record");
}

/// It exits while its sink is behind.
void end_ahead_of_the_sink(const Arguments& /*arguments*/) {
    static std::atomic<bool> is_ending = false;
    tutti::set_log_sink([](const tutti::LogRecord& record) {
        is_ending.wait(false);
        std::this_thread::sleep_for(10ms);
        say(std::string(record.message));
    });
    const tutti::Runtime runtime;
    for (int number = 1; number <= 10; ++number) log_an_error("record " + std::to_string(number));
    is_ending = true;
    is_ending.notify_one();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

/// Nobody catches the error of a future, while the sink is still busy with an earlier record.
void throw_ahead_of_the_sink(const Arguments& /*arguments*/) {
    static std::atomic<bool> is_called = false;
    const tutti::Runtime runtime;
    tutti::set_log_sink([](const tutti::LogRecord& record) {
        is_called = true;
        is_called.notify_one();
        std::this_thread::sleep_for(50ms);
        say(std::string(record.message));
    });
    tutti::Promise promise;
    promise.fail(std::make_exception_ptr(std::runtime_error("nobody catches this")));
    tutti::Future<> failed = promise.future();
    const std::jthread logger(log_an_error, "the explanation");
    is_called.wait(false);
    std::thread([&] { failed.get(); }).join();
}

/// Its sink needs far longer for the records than leaving waits.
void leave_ahead_of_the_sink(const Arguments& /*arguments*/) {
    static std::atomic<bool> has_left = false;
    tutti::set_log_sink([](const tutti::LogRecord& record) {
        std::this_thread::sleep_for(1100ms);
        say(has_left ? "is called too late" : std::string(record.message));
    });
    {
        const tutti::Runtime runtime;
        for (int number = 1; number <= 100; ++number) log_an_error("record " + std::to_string(number));
    }
    has_left = true;
}

/// The threads take the engine lock all the time, but never step the engine.
void crowd_the_lock(const Arguments& /*arguments*/) {
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<std::jthread> threads;
    std::atomic<bool> has_begun = false;
    while (world.rank() == 0 && threads.size() < 200) {
        threads.emplace_back([&](const std::stop_token& stop) {
            has_begun.wait(false);
            while (!stop.stop_requested()) (void)runtime.flight_record();
        });
    }
    has_begun = true;
    has_begun.notify_all();
    time_out_on_rank_0(world, 300ms);
    for (std::jthread& thread : threads) thread.request_stop();
}

/// Arguments: the seconds that rank 0 spends in a combine.
void combine_for_long(const Arguments& arguments) {
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    const std::chrono::seconds span(world.rank() == 0 ? std::stoi(arguments.at(0)) : 0);
    std::atomic<bool> has_slept = false;
    const auto add = [&](const int& left, const int& right) {
        if (!has_slept.exchange(true)) std::this_thread::sleep_for(span);
        return left + right;
    };
    require(world.allreduce_value(1, add).get() == world.size(), "the sum is right");
    world.barrier().get();
    runtime.leave();
}

/// Rank 1 submits its name once there is a file "go".
void await_a_name(const Arguments& /*arguments*/) {
    const tutti::Runtime runtime;
    const tutti::train::NamedCollectives named(runtime.world());
    std::array data{1};
    runtime.world().barrier().get();
    if (own_rank() == 1) await_file("go");
    tutti::Future<> sum = named.allreduce("x", data, {.timeout = 3s});
    say("is ready");
    sum.get();
    require(data[0] == 2, "the sum is right");
}

/// Rank 0 gets signals as from a sampling profiler, and rank 1 is two seconds late.
void join_amid_signals(const Arguments& /*arguments*/) {
    if (own_rank() == 0) {
        std::signal(SIGALRM, [](int /*signal*/) {});
        const itimerval timer{{0, 100}, {0, 100}};
        ::setitimer(ITIMER_REAL, &timer, nullptr);
    } else {
        std::this_thread::sleep_for(2s);
    }
    const tutti::Runtime runtime;
    const itimerval never{};
    ::setitimer(ITIMER_REAL, &never, nullptr);
}

}  // namespace faults
