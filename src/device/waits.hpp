// What the coroutines of device operations wait for, besides their lane.
#pragma once

#include "collectives/engine/engine.hpp"
#include "collectives/operations/coroutine.hpp"

namespace tutti::detail::gpu {

/// `while (!condition) co_await notifier;`, where whatever changes the condition calls `notify`. It outlives those that
/// wait.
class Notifier {
public:
    explicit Notifier(Engine& engine) noexcept : engine_(engine) {}
    Notifier(const Notifier&) = delete;

    void notify() noexcept {
        while (!waiters_.empty()) engine_.make_ready(waiters_.pop());
    }

    class Waiter final : Resumable {
    public:
        explicit Waiter(Notifier& notifier) noexcept : notifier_(notifier) {}
        Waiter(const Waiter&) = delete;

        ~Waiter() {
            notifier_.waiters_.remove(*this);
            notifier_.engine_.withdraw(*this);
        }

        bool await_ready() const noexcept { return false; }
        void await_suspend(std::coroutine_handle<> awaiter) noexcept {
            awaiter_ = awaiter;
            notifier_.waiters_.push(*this);
        }
        void await_resume() const noexcept {}

    private:
        void resume() override { awaiter_.resume(); }

        Notifier& notifier_;
        std::coroutine_handle<> awaiter_;
    };

    Waiter operator co_await() noexcept { return Waiter(*this); }

private:
    Engine& engine_;
    Queue<Resumable> waiters_;
};

/// `co_await Deferral(engine)` goes on at the next tick, or as soon as a thread waits.
class Deferral final : Resumable {
public:
    explicit Deferral(Engine& engine) noexcept : engine_(engine) {}
    Deferral(const Deferral&) = delete;
    ~Deferral() { engine_.remove_deferred(*this); }

    bool await_ready() const noexcept { return false; }
    void await_suspend(std::coroutine_handle<> awaiter) noexcept {
        awaiter_ = awaiter;
        engine_.defer(*this);
    }
    void await_resume() const noexcept {}

private:
    void resume() override { awaiter_.resume(); }

    Engine& engine_;
    std::coroutine_handle<> awaiter_;
};

/// `co_await Until(engine, condition)`, for a change that nobody is told of: the engine polls it. `condition` may
/// throw.
template <class Condition>
class Until final : Poller {
public:
    Until(Engine& engine, Condition condition) noexcept : engine_(engine), condition_(condition) {}
    Until(const Until&) = delete;
    ~Until() { engine_.remove_poller(*this); }

    bool await_ready() { return condition_(); }
    void await_suspend(std::coroutine_handle<> awaiter) noexcept {
        awaiter_ = awaiter;
        engine_.add_poller(*this);
    }
    void await_resume() const {
        if (error_) std::rethrow_exception(error_);
    }

private:
    bool poll() noexcept override {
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
