#include "train/common/waiting.hpp"

#include <tutti/promise.hpp>

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/thread_pool.hpp"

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
Future<> start_on_own_thread(const ProcessSet& set, Task<>& task, tutti::detail::Fiber* fiber) {
    using namespace tutti::detail;
    const auto ended =
        std::make_shared<Promise>([&set] { set.abort("a task was destroyed while it saved or loaded a checkpoint"); });
    Future<> future = ended->future();
    try {
        call_in_pool("tutti-io", [&task, fiber, ended, identity = LogScope::current()] {
            const LogScope scope(identity);
            set_running(fiber);
            try {
                run_blocking(std::move(task));
                ended->fulfil();
            } catch (...) {
                ended->fail(current_own_exception());
            }
            set_running(nullptr);
        });
    } catch (const std::exception& error) {
        ended->fail(current_own_exception());
        abort_for_shortage(Access::handle_of(set), error.what());  // the other members would wait for this one
    }
    return future;
}

}  // namespace

void rethrow_for(const ProcessSet& set) {
    if (!tutti::detail::is_handling_out_of_memory()) throw;
    tutti::detail::abort_for_shortage(tutti::detail::Access::handle_of(set), "it is out of memory");
    tutti::detail::throw_out_of_memory();
}

void run_blocking(Task<> task) {
    std::exception_ptr error;
    start_eagerly(keeping_first_error(std::move(task), error));
    if (error) std::rethrow_exception(error);
}

Task<> run_on_own_thread(ProcessSet set, Task<> task) {
    FiberQuery query;
    co_await query;
    Future<> future = start_on_own_thread(set, task, query.fiber);
    co_await future;
}

}  // namespace tutti::train::detail
