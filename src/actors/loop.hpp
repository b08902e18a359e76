#pragma once

#include <tutti/task.hpp>

#include <atomic>
#include <chrono>
#include <coroutine>
#include <vector>

#include "actors/completion.hpp"
#include "actors/progress.hpp"
#include "actors/uv.hpp"

namespace tutti::detail {

/// Runs the program's coroutines on the thread that calls `run`. Between them it drives the engine, and when that has
/// nothing to do it sleeps in libuv. Unless a function says otherwise, only that thread calls it, without the baton.
class Loop {
public:
    /// Suspends its awaiter for about `duration`.
    class Timer {
    public:
        Timer(Loop& loop, std::chrono::milliseconds duration);
        Timer(const Timer&) = delete;
        ~Timer();

        bool await_ready() const noexcept { return false; }
        void await_suspend(std::coroutine_handle<> awaiter);
        void await_resume() noexcept { awaiter_ = nullptr; }

    private:
        void on_due() noexcept;

        Loop& loop_;
        std::chrono::milliseconds duration_;
        UvHandle<uv_timer_t> timer_;
        std::coroutine_handle<> awaiter_;
    };

    Loop(Baton& baton, Progress& progress);

    /// The loop that this thread is running, or null.
    static Loop* current() noexcept;

    void run(Task<> task);
    bool is_running() const noexcept { return running_; }

    /// Resumes `coroutine` on the next turn.
    void spawn(std::coroutine_handle<> coroutine);

    /// Returns false if `completion` has finished and no other coroutine needs a turn first.
    bool suspend(Completion& completion, std::coroutine_handle<> awaiter);

    /// For any thread that holds the baton: what `suspend` left waiting has finished.
    void post(std::coroutine_handle<> awaiter);

    /// `coroutine` is being destroyed, and is not to be resumed. The baton is held.
    void withdraw(std::coroutine_handle<> coroutine) noexcept;

private:
    struct Root;
    static Root run_root(Loop& loop, Task<> task, std::exception_ptr& error);

    bool wait_or_suspend(Completion& completion, std::coroutine_handle<> awaiter);
    void turn();
    void collect();
    bool is_timer_due() noexcept;
    void wake() noexcept;

    Baton& baton_;
    Progress& progress_;
    UvLoop uv_;
    UvHandle<uv_async_t> bell_;
    std::atomic<bool> running_ = false;
    std::vector<std::coroutine_handle<>> ready_;
    std::vector<std::coroutine_handle<>> resuming_;
    std::size_t suspended_ = 0;  // coroutines that this loop is to resume, now or later
    std::size_t timers_ = 0;

    // Under the baton.
    std::vector<std::coroutine_handle<>> mailbox_;
    bool asleep_ = false;
    bool root_ended_ = false;
};

}  // namespace tutti::detail
