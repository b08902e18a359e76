// One task serves both a coroutine and a caller that cannot suspend, such as a tensor library's backward pass.
#pragma once

#include <tutti/future.hpp>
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

/// Runs a task whose every wait blocks, and throws its error.
void run_blocking(Task<> task);

}  // namespace tutti::train::detail
