// Coroutines that the engine resumes. Destroying one that is suspended ends its wait.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <utility>

#include "base/queue.hpp"
#include "collectives/engine/engine.hpp"

namespace tutti::detail::gpu {

/// A call takes a dozen frames, so they are recycled. Only the engine's user may call these.
void* take_frame(std::size_t size);
void give_back_frame(void* frame, std::size_t size) noexcept;

/// A lazy coroutine. It runs once it is awaited, or beside its caller after `start`.
class [[nodiscard]] Routine {
public:
    struct promise_type {
        struct End : std::suspend_always {
            std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
                return self.promise().awaiter;
            }
        };

        static void* operator new(std::size_t size) { return take_frame(size); }
        static void operator delete(void* frame, std::size_t size) noexcept { give_back_frame(frame, size); }

        Routine get_return_object() noexcept { return Routine(Handle::from_promise(*this)); }
        std::suspend_always initial_suspend() const noexcept { return {}; }
        End final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() noexcept { error = std::current_exception(); }

        std::coroutine_handle<> awaiter = std::noop_coroutine();
        std::exception_ptr error;
        bool has_started = false;
    };

    Routine() = default;
    Routine(Routine&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}

    Routine& operator=(Routine other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }

    ~Routine() {
        if (handle_) handle_.destroy();
    }

    /// Runs it until it first waits.
    void start() const {
        if (!std::exchange(handle_.promise().has_started, true)) handle_.resume();
    }

    auto operator co_await() const noexcept { return Awaiter{*this}; }

private:
    using Handle = std::coroutine_handle<promise_type>;

    struct Awaiter {
        bool await_ready() const {
            routine.start();
            return routine.handle_.done();
        }
        void await_suspend(std::coroutine_handle<> awaiter) const noexcept {
            routine.handle_.promise().awaiter = awaiter;
        }
        void await_resume() const {
            if (const std::exception_ptr& error = routine.handle_.promise().error) std::rethrow_exception(error);
        }

        const Routine& routine;
    };

    explicit Routine(Handle handle) noexcept : handle_(handle) {}

    Handle handle_;
};

/// `while (!condition) co_await bell;`, where whatever changes the condition rings. It outlives those that wait.
class Bell {
public:
    explicit Bell(Engine& engine) noexcept : engine_(engine) {}
    Bell(const Bell&) = delete;

    void ring() noexcept {
        while (!sleepers_.empty()) engine_.make_ready(sleepers_.pop());
    }

    class Sleeper final : Resumable {
    public:
        explicit Sleeper(Bell& bell) noexcept : bell_(bell) {}
        Sleeper(const Sleeper&) = delete;

        ~Sleeper() {
            bell_.sleepers_.remove(*this);
            bell_.engine_.withdraw(*this);
        }

        bool await_ready() const noexcept { return false; }
        void await_suspend(std::coroutine_handle<> awaiter) noexcept {
            awaiter_ = awaiter;
            bell_.sleepers_.push(*this);
        }
        void await_resume() const noexcept {}

    private:
        void resume() override { awaiter_.resume(); }

        Bell& bell_;
        std::coroutine_handle<> awaiter_;
    };

    Sleeper operator co_await() noexcept { return Sleeper(*this); }

private:
    Engine& engine_;
    Queue<Resumable> sleepers_;
};

/// `co_await Until(engine, condition)`, for what rings no bell: the engine polls it. `condition` may throw.
template <class Condition>
class Until final : Watch {
public:
    Until(Engine& engine, Condition condition) noexcept : engine_(engine), condition_(condition) {}
    Until(const Until&) = delete;
    ~Until() { engine_.unwatch(*this); }

    bool await_ready() { return condition_(); }
    void await_suspend(std::coroutine_handle<> awaiter) noexcept {
        awaiter_ = awaiter;
        engine_.watch(*this);
    }
    void await_resume() const {
        if (error_) std::rethrow_exception(error_);
    }

private:
    bool has_come() noexcept override {
        try {
            return condition_();
        } catch (...) {
            error_ = std::current_exception();
            return true;
        }
    }

    void resume() override { awaiter_.resume(); }

    Engine& engine_;
    Condition condition_;
    std::coroutine_handle<> awaiter_;
    std::exception_ptr error_;
};

}  // namespace tutti::detail::gpu
