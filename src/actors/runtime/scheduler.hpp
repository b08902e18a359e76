#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <optional>
#include <string_view>

#include "actors/runtime/external_completion.hpp"
#include "actors/runtime/loop.hpp"

namespace tutti::detail {

/// What follows the end of a completion, other than the waking of a thread or of a coroutine.
class Continuation {
public:
    virtual ~Continuation() = default;

    /// Called before `on_finished`, under the same lock, while `completion` has its outcome and is sure to exist.
    virtual void on_outcome(Completion& /*completion*/) noexcept {}

    /// Called once, on any thread, under the completion's engine lock. The completion may be gone by then.
    virtual void on_finished() noexcept = 0;

    /// Whether it no longer cares, and may be dropped without being called.
    virtual bool is_obsolete() const noexcept { return false; }
};

/// Finishes completions, and wakes whatever waits for them: a blocked thread, a coroutine on the loop, or a
/// `Continuation`. It outlives the rank's time in the job, as futures may. Unless a function says otherwise, any thread
/// may call it, without the engine lock.
class Scheduler {
public:
    /// A scheduler as it is after `stop`, for a driver that has no threads. It serves continuations, but cannot wait.
    static std::shared_ptr<Scheduler> make_stopped();

    /// Makes `progress` and the loop, which runs on `program_loop` unless that is null. `self` points to this object.
    void start(std::weak_ptr<Scheduler> self, RankState& rank_state, const Joined& joined, uv_loop_t* program_loop);

    /// Destroys the two. The engine lock is held.
    void stop() noexcept;

    EngineLock& engine_lock() noexcept { return engine_lock_; }
    Progress& progress() noexcept { return *progress_; }
    const std::weak_ptr<Scheduler>& self() const noexcept { return self_; }
    LogIdentity log_identity() const noexcept { return log_identity_; }

    /// Throws `Error`, which names `call`, if this process is not in the job.
    Loop& loop_for(std::string_view call) const;

    /// The engine lock is held.
    void finish(Completion& completion) noexcept;

    /// The part of `finish` that wakes no thread and no coroutine.
    static void finish_and_continue(Completion& completion) noexcept;

    /// The engine lock is held, and `completion` has not finished. The caller keeps it alive.
    void finish_external(ExternalCompletion& completion) noexcept;

    /// Takes the lock, and does nothing if `completion` has finished. A null `failure` makes it a success.
    void end_external(ExternalCompletion& completion, std::shared_ptr<Failure> failure) noexcept;

    /// Steps the engine once, unless another thread is driving it.
    void poll();

    /// Drives the engine until `completion` has finished, or the back-off has ended.
    void spin(Completion& completion);

    /// Blocks until `completion` has finished, or until `deadline` unless that is null.
    void wait(Completion& completion, const RunClock::time_point* deadline = nullptr);

    /// See `Future::cancel` and `Future::abort`.
    bool cancel(Completion& completion);
    void abort(Completion& completion) noexcept;

    /// Returns false instead if `completion` has finished.
    bool continue_with(Completion& completion, std::shared_ptr<Continuation> continuation);

    /// Leaves `completion` to the progress thread, for a waiter that will not drive this engine. The waiter keeps the
    /// result until it has stopped waiting.
    Progress::Sleeper attend(Completion& completion);

    /// For a rank that leaves: blocks until `is_idle()`, and until no other thread is inside `wait`.
    template <class IsIdle>
    void drain(std::unique_lock<EngineLock>& hold, IsIdle is_idle) {
        is_draining_ = true;
        progress_->wait(hold, [&] { return is_idle() && waiters_ == 0; });
    }

    /// `coroutine` is being destroyed, and must not be resumed.
    void withdraw(std::coroutine_handle<> coroutine);

    /// Keeps the first exception that has escaped from a spawned task or a callback, for `leave` to throw.
    void note_escaped(std::shared_ptr<Failure> failure) noexcept;

    /// The engine lock is held.
    const std::shared_ptr<Failure>& escaped() const noexcept { return escaped_; }

    /// The program's callbacks for which leaving waits. Those of the unfinished waits that only leaving may end are
    /// counted apart.
    std::atomic<std::size_t> callbacks = 0;
    std::atomic<std::size_t> listeners = 0;

    /// Set under the engine lock once a `leave` is sure to go ahead, and never cleared.
    std::atomic<bool> is_leaving = false;

    /// Set in a forked child. It lacks the threads, one of which may have held the engine lock, and its connections
    /// are the parent's. So its calls must fail or do nothing, without taking the lock.
    bool is_forked = false;

private:
    void end_wait() noexcept;

    EngineLock engine_lock_;
    std::optional<Progress> progress_;
    std::unique_ptr<Loop> loop_;
    std::size_t waiters_ = 0;  // threads that use `progress_`, but may not have the lock
    bool is_draining_ = false;
    std::condition_variable_any external_finished_;
    std::shared_ptr<Failure> escaped_;
    std::weak_ptr<Scheduler> self_;
    LogIdentity log_identity_;
};

}  // namespace tutti::detail
