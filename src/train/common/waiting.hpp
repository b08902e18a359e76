// One task serves both a coroutine and a caller that cannot suspend, such as a tensor library's backward pass.
#pragma once

#include <tutti/future.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <coroutine>
#include <cstdint>
#include <exception>

namespace tutti::train::detail {

enum class WaitMode : std::uint8_t { suspends, blocks };

inline Task<> wait_for(Future<>& future, WaitMode mode) {
    if (mode == WaitMode::blocks) co_return future.get();
    co_await future;
}

/// Keeps the error of `task` in `first`, unless that has an earlier one.
inline Task<> keeping_first_error(Task<> task, std::exception_ptr& first) {
    try {
        co_await task;
    } catch (...) {
        if (!first) first = std::current_exception();
    }
}

/// Rethrows the exception that is being handled. If memory is lacking, it first aborts `set`, whose other members would
/// wait for this one, and the exception is `Errc::system`.
[[noreturn]] void rethrow_for(const ProcessSet& set);

/// Runs a task whose every wait blocks, and throws its error.
void run_blocking(Task<> task);

/// Runs `task` on a thread of its own, where its waits block, so that it needs only one turn of the caller's loop. If
/// the result is destroyed before it has ended, or no thread can be started, it aborts `set`, on which `task` makes its
/// calls.
Task<> run_on_own_thread(ProcessSet set, Task<> task);

}  // namespace tutti::train::detail
