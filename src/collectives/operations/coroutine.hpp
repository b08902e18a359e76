// Coroutines that the engine resumes. Destroying one that is suspended ends its wait.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace tutti::detail {

/// A lazy coroutine. It runs once it is awaited, or beside its caller after `start`.
class [[nodiscard]] Coroutine {
public:
    struct promise_type {
        struct End : std::suspend_always {
            std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
                return self.promise().awaiter;
            }
        };

        Coroutine get_return_object() noexcept { return Coroutine(Handle::from_promise(*this)); }
        std::suspend_always initial_suspend() const noexcept { return {}; }
        End final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() noexcept { error = std::current_exception(); }

        std::coroutine_handle<> awaiter = std::noop_coroutine();
        std::exception_ptr error;
        bool has_started = false;
    };

    Coroutine() = default;
    Coroutine(Coroutine&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}

    Coroutine& operator=(Coroutine other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }

    ~Coroutine() {
        if (handle_) handle_.destroy();
    }

    /// Runs it until it first waits.
    void start() const {
        if (!std::exchange(handle_.promise().has_started, true)) handle_.resume();
    }

    bool is_done() const noexcept { return handle_ && handle_.done(); }

    auto operator co_await() const noexcept { return Awaiter{*this}; }

private:
    using Handle = std::coroutine_handle<promise_type>;

    struct Awaiter {
        bool await_ready() const {
            coroutine.start();
            return coroutine.handle_.done();
        }
        void await_suspend(std::coroutine_handle<> awaiter) const noexcept {
            coroutine.handle_.promise().awaiter = awaiter;
        }
        void await_resume() const {
            if (const std::exception_ptr& error = coroutine.handle_.promise().error) std::rethrow_exception(error);
        }

        const Coroutine& coroutine;
    };

    explicit Coroutine(Handle handle) noexcept : handle_(handle) {}

    Handle handle_;
};

}  // namespace tutti::detail
