#pragma once

#include <tutti/error.hpp>
#include <tutti/export.hpp>

#include <atomic>
#include <concepts>
#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace tutti {

template <class T = void>
class Task;

namespace detail {

/// Starts `coroutine` on a later turn of this thread's loop, or at once if the thread runs none.
TUTTI_API void spawn(std::coroutine_handle<> coroutine);

/// Destroys a coroutine that has begun but not ended. The unfinished futures in it abort their sets.
TUTTI_API void abandon(std::coroutine_handle<> coroutine) noexcept;

/// The task and its awaiter each arrive once, and the second to arrive continues the awaiter. A task that ends
/// without suspending thus returns to its awaiter, and a long run of such tasks takes no stack at any optimisation.
struct TaskPromiseBase {
    struct End : std::suspend_always {
        template <class Promise>
        std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) const noexcept {
            if (self.promise().arrive()) return self.promise().awaiter;
            return std::noop_coroutine();
        }
    };

    std::suspend_always initial_suspend() const noexcept { return {}; }
    End final_suspend() const noexcept { return {}; }
    void unhandled_exception() noexcept { error = std::current_exception(); }
    bool arrive() noexcept { return one_arrived.exchange(true, std::memory_order_acq_rel); }

    std::coroutine_handle<> awaiter;
    std::exception_ptr error;
    std::atomic<bool> one_arrived = false;
    bool begun = false;
};

template <class T>
struct TaskPromise : TaskPromiseBase {
    Task<T> get_return_object() noexcept { return Task<T>(*this); }

    template <std::convertible_to<T> Value = T>
    void return_value(Value&& result) {
        value.emplace(std::forward<Value>(result));
    }

    T take() {
        if (!value) std::rethrow_exception(error);
        return std::move(*value);
    }

    std::optional<T> value;
};

template <>
struct TaskPromise<void> : TaskPromiseBase {
    Task<> get_return_object() noexcept;
    void return_void() const noexcept {}

    void take() const {
        if (error) std::rethrow_exception(error);
    }
};

struct Starter;

}  // namespace detail

/// A lazy coroutine: it runs once it is awaited, or given to `when_all` or `Runtime::run`. Awaiting gives its value or
/// throws its exception, and leaves the task empty.
template <class T>
class [[nodiscard]] Task {
public:
    using promise_type = detail::TaskPromise<T>;
    using value_type = T;

    Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}

    Task& operator=(Task other) noexcept {
        std::swap(coroutine_, other.coroutine_);
        return *this;
    }

    ~Task() {
        if (!coroutine_) return;
        if (coroutine_.promise().begun && !coroutine_.done()) {
            detail::abandon(coroutine_);
        } else {
            coroutine_.destroy();
        }
    }

    auto operator co_await() {
        if (!coroutine_) throw Error(Errc::invalid_argument, "this task was awaited or moved from already");
        return Awaiter{*this};
    }

private:
    friend promise_type;
    friend detail::Starter;

    struct Awaiter {
        bool await_ready() const noexcept { return false; }

        bool await_suspend(std::coroutine_handle<> awaiter) const {
            promise_type& promise = task.coroutine_.promise();
            promise.awaiter = awaiter;
            if (!std::exchange(promise.begun, true)) task.coroutine_.resume();
            return !promise.arrive();
        }

        T await_resume() const {
            const Task ended = std::move(task);
            return ended.coroutine_.promise().take();
        }

        Task& task;
    };

    explicit Task(promise_type& promise) noexcept
        : coroutine_(std::coroutine_handle<promise_type>::from_promise(promise)) {}

    std::coroutine_handle<promise_type> coroutine_;
};

inline Task<> detail::TaskPromise<void>::get_return_object() noexcept { return Task<>(*this); }

}  // namespace tutti
