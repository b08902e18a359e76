#pragma once

#include <tutti/detail/own_address.hpp>
#include <tutti/detail/task_promise.hpp>
#include <tutti/error.hpp>
#include <tutti/export.hpp>

#include <coroutine>
#include <utility>

namespace tutti {

namespace detail {

/// Starts `coroutine` on a later turn of this thread's loop, and returns that loop's scheduler. If the thread runs no
/// loop, it starts at once.
TUTTI_API std::weak_ptr<Scheduler> spawn(std::coroutine_handle<> coroutine);

/// Destroys a coroutine that has begun but not ended. The unfinished futures in it abort their sets.
TUTTI_API void abandon(std::coroutine_handle<> coroutine, const std::weak_ptr<Scheduler>& spawned_on) noexcept;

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
            detail::abandon(coroutine_, coroutine_.promise().spawned_on);
        } else {
            coroutine_.destroy();
        }
    }

    auto operator co_await() {
        address_.check();
        if (!coroutine_) throw Error(Errc::invalid_argument, "this task was awaited or moved from already");
        return Awaiter{*this};
    }

private:
    friend promise_type;
    friend detail::Starter;

    struct Awaiter {
        bool await_ready() const noexcept { return false; }

        template <class Promise>
        bool await_suspend(std::coroutine_handle<Promise> awaiter) const {
            promise_type& promise = task.coroutine_.promise();
            if constexpr (requires { promise.fiber = awaiter.promise().fiber; }) {
                if (!promise.begun) promise.fiber = awaiter.promise().fiber;
            }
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
    detail::OwnAddress address_;
};

inline Task<> detail::TaskPromise<void>::get_return_object() noexcept { return Task<>(*this); }

}  // namespace tutti
