#pragma once

#include <tutti/task.hpp>

#include <atomic>
#include <chrono>
#include <coroutine>
#include <memory>
#include <set>

#include "actors/runtime/fiber.hpp"
#include "actors/runtime/progress.hpp"
#include "actors/runtime/resume_queue.hpp"

namespace tutti::detail {

/// Runs the program's coroutines on a libuv loop, and drives the engine between them. `OwnLoop` and `EmbeddedLoop` say
/// when. Unless a function says otherwise, only the loop's thread calls it, without the engine lock.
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
        void await_resume() const noexcept {}

    private:
        friend Loop;

        void on_due() noexcept;

        Loop& loop_;
        std::chrono::milliseconds duration_;
        UvHandle<uv_timer_t> timer_;  // null once it is due, or the loop has let go of it
        std::coroutine_handle<> awaiter_;
    };

    virtual ~Loop() = default;

    /// The loop that this thread is running, or null.
    static Loop* running() noexcept;

    /// The loop on which this thread's coroutines suspend, or null. That is the running one, or else one on a libuv
    /// loop of this thread's: that of `preferred` if there is a choice, and otherwise the oldest.
    static Loop* current(const Scheduler* preferred = nullptr) noexcept;

    Scheduler& scheduler() const noexcept { return scheduler_; }

    /// Whether no coroutine is suspended on it, so that the running one delays nobody if it spins.
    bool has_no_other_work() const noexcept { return suspended_ == 0; }

    void run(Task<> task);

    /// See `Runtime::spawn`.
    void detach(Task<> task);

    FiberGroup& spawned() const noexcept { return *spawned_; }

    /// Throws if the caller may not end this loop now.
    void require_may_leave() const;

    /// Whether a callback of this rank is in `run`, on another thread. The engine lock is held.
    bool is_run_by_other_callback() const noexcept { return running_ && is_callbacks_run_ && !is_mine(); }

    /// Destroys the detached tasks that have not ended, and lets go of other coroutines. Throws as `require_may_leave`.
    void prepare_to_leave();

    /// Resumes `coroutine` on the next turn.
    void spawn(std::coroutine_handle<> coroutine);

    /// Resumes `awaiter` once `completion` has finished. Returns false instead if the caller should go on at once.
    /// An unfinished `completion` is of this loop's scheduler.
    bool suspend(Completion& completion, std::coroutine_handle<> awaiter);

    /// Resumes an awaiter of `suspend` on the next turn. Any thread that holds the engine lock may call this.
    void post(std::coroutine_handle<> awaiter) noexcept;

    /// `coroutine` is being destroyed, and is not to be resumed. The engine lock is held.
    void withdraw(std::coroutine_handle<> coroutine) noexcept;

protected:
    /// Makes a loop the one that this thread is running, while it lives.
    class Running {
    public:
        explicit Running(Loop& loop) noexcept;
        Running(const Running&) = delete;
        ~Running();

    private:
        Loop* outer_;
        LogScope log_scope_;
    };

    Loop(Scheduler& scheduler, uv_loop_t* uv);

    /// Adds it to the loops that `current` may choose on this thread, and takes it out again.
    void bind_to_thread() noexcept;
    void unbind_from_thread() noexcept;

    /// Runs the loop until the task of `run` has ended, and clears `root_ended_`.
    virtual void drive() = 0;

    /// Whether this thread may use the loop now.
    virtual bool is_mine() const noexcept = 0;

    virtual bool is_running() const noexcept { return running_; }

    /// How many coroutines this loop has yet to resume.
    virtual std::size_t awaiters() const noexcept { return suspended_; }

    /// The loop's own thread has suspended or spawned a coroutine.
    virtual void on_suspended() noexcept {}

    virtual void on_timer() noexcept = 0;
    virtual void on_wakeup() noexcept {}

    /// Moves what other threads have posted to `ready_`. The engine lock is held.
    void take_posted();

    void resume_ready();

    Scheduler& scheduler_;
    EngineLock& engine_lock_;
    Progress& progress_;
    uv_loop_t* uv_;
    UvHandle<uv_async_t> wakeup_;
    std::atomic<bool> running_ = false;
    ResumeQueue ready_;
    std::size_t suspended_ = 0;  // coroutines that this loop is to resume, now or later
    std::set<Timer*> timers_;    // that are running

    // Under the engine lock.
    ResumeQueue posted_;
    std::set<std::coroutine_handle<>> detached_;
    bool asleep_ = false;
    bool root_ended_ = false;

private:
    struct Root;
    static Root run_root(Loop& loop, Task<> task, std::exception_ptr& error);
    static Root run_detached(Loop& loop, Task<> task);

    void begin_run();
    void require_thread(std::string_view call) const;
    bool wait_or_suspend(Completion& completion, std::coroutine_handle<> awaiter);
    void wake() noexcept;

    /// Queueing a coroutine must not fail, so each gets its room in all queues when it is suspended.
    bool has_room() const noexcept { return suspended_ + withdrawn_ < room_; }
    void make_room();  ///< Takes the engine lock.
    void grow_queues();

    bool is_callbacks_run_ = false;  // under the engine lock
    ResumeQueue resuming_;
    std::size_t withdrawn_ = 0;  // empty entries in the queues
    std::size_t room_ = 0;
    Loop* next_bound_ = nullptr;
    std::shared_ptr<FiberGroup> spawned_ = FiberGroup::of_spawned_tasks();
};

}  // namespace tutti::detail
