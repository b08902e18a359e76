#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <string_view>

#include "actors/runtime/loop.hpp"

namespace tutti::detail {

/// A completion that the program finishes through a `Promise`, perhaps after the rank has left the job.
class ExternalCompletion : public Completion {
public:
    /// Makes it finish soon. This runs the program's code, so the engine lock is not held.
    virtual void give_up() noexcept = 0;

    bool has_sleeper = false;  ///< Set under the engine lock.
};

/// Finishes completions, and wakes whatever waits for them: a blocked thread, a coroutine on the loop, or a `Watcher`.
/// It outlives the rank's time in the job, as futures may. Unless a function says otherwise, any thread may call it,
/// without the engine lock.
class Scheduler {
public:
    /// Makes `progress` and the loop, which runs on `program_loop` unless that is null.
    void start(RankState& rank_state, const Joined& joined, uv_loop_t* program_loop);

    /// Destroys the two. The engine lock is held.
    void stop() noexcept;

    EngineLock& engine_lock() noexcept { return engine_lock_; }
    Progress& progress() noexcept { return *progress_; }

    /// Throws `Error`, which names `call`, if this process is not in the job.
    Loop& loop_for(std::string_view call) const;

    /// The engine lock is held.
    void finish(Completion& completion) noexcept;

    /// Does nothing if it has finished. A null `failure` makes it a success. The caller keeps `completion` alive.
    void finish_external(ExternalCompletion& completion, std::shared_ptr<Failure> failure) noexcept;

    /// Steps the engine once, unless another thread is driving it.
    void poll();

    /// Blocks until `completion` has finished. No coroutine will be resumed for it.
    void wait(Completion& completion, bool abort_first);

    /// See `Future::cancel`.
    bool cancel(Completion& completion);

    /// For a rank that leaves: blocks until `is_idle()`, and until no other thread is inside `wait`.
    template <class IsIdle>
    void drain(std::unique_lock<EngineLock>& hold, IsIdle is_idle) {
        is_draining_ = true;
        progress_->wait(hold, [&] { return is_idle() && waiters_ == 0; });
    }

    /// See `detail::watch` and `detail::give_up`.
    bool watch(Completion& completion, Watcher& watcher);
    void give_up(Completion& completion) noexcept;

    /// `coroutine` is being destroyed, and must not be resumed.
    void withdraw(std::coroutine_handle<> coroutine);

    /// Set in a forked child. It lacks the threads, one of which may have held the engine lock, and its connections
    /// are the parent's. So its calls must fail or do nothing, without taking the lock.
    bool is_forked = false;

private:
    void notify_watcher(Completion& completion) noexcept;
    void wait_external(ExternalCompletion& completion, bool abort_first);

    EngineLock engine_lock_;
    std::optional<Progress> progress_;
    std::unique_ptr<Loop> loop_;
    std::size_t waiters_ = 0;  // threads inside `Progress::wait`
    bool is_draining_ = false;
    std::condition_variable_any external_finished_;
};

}  // namespace tutti::detail
