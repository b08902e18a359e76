// What the coroutines of device operations wait for, besides their lane.
#pragma once

#include "collectives/engine/engine.hpp"
#include "collectives/operations/coroutine.hpp"

namespace tutti::detail::gpu {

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
