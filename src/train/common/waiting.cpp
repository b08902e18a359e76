#include "train/common/waiting.hpp"

#include <tutti/promise.hpp>

#include <pthread.h>

#include <thread>

#include "base/log.hpp"
#include "base/signal_block.hpp"

namespace tutti::train::detail {

namespace {

/// A coroutine that runs within its call.
struct Eager {
    struct promise_type {  // NOLINT(readability-identifier-naming)
        Eager get_return_object() const noexcept { return {}; }
        std::suspend_never initial_suspend() const noexcept { return {}; }
        std::suspend_never final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() const noexcept { std::terminate(); }
    };
};

Eager start_eagerly(Task<> task) { co_await task; }

/// Finds the fiber of the task that awaits it.
struct FiberQuery : std::suspend_always {
    bool await_suspend(auto awaiter) noexcept {
        fiber = awaiter.promise().fiber.get();
        return false;
    }

    tutti::detail::Fiber* fiber = nullptr;
};

/// The thread's calls count as those of `fiber`, so that members notice if they mix them up with another task's.
std::jthread start_thread(Task<>& task, tutti::detail::Fiber* fiber, Promise ended) {
    using tutti::detail::LogScope;
    const tutti::detail::SignalBlock block;
    return std::jthread([&task, fiber, ended = std::move(ended), identity = LogScope::current()]() mutable {
        pthread_setname_np(pthread_self(), "tutti-io");
        const LogScope scope(identity);
        tutti::detail::set_running(fiber);
        try {
            run_blocking(std::move(task));
            ended.fulfil();
        } catch (...) {
            ended.fail(std::current_exception());
        }
    });
}

}  // namespace

void run_blocking(Task<> task) {
    std::exception_ptr error;
    start_eagerly(keeping_first_error(std::move(task), error));
    if (error) std::rethrow_exception(error);
}

Task<> run_on_own_thread(ProcessSet set, Task<> task) {
    FiberQuery query;
    co_await query;
    std::jthread thread;  // outlives the future, whose end makes it stop
    Promise ended([&set] { set.abort("a task was destroyed while it saved or loaded a checkpoint"); });
    Future<> future = ended.future();
    thread = start_thread(task, query.fiber, std::move(ended));
    co_await future;
}

}  // namespace tutti::train::detail
