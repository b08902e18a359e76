#include "train/trainer/waiting.hpp"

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

}  // namespace

void run_blocking(Task<> task) {
    std::exception_ptr error;
    start_eagerly(keeping_first_error(std::move(task), error));
    if (error) std::rethrow_exception(error);
}

}  // namespace tutti::train::detail
