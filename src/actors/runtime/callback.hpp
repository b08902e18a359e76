#pragma once

#include <tutti/detail/work.hpp>

#include <atomic>
#include <exception>
#include <memory>

#include "actors/runtime/callback_threads.hpp"
#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// What the program has passed to `Future::then`. Its scheduler counts it until it has returned: from the start if its
/// future is sure to finish before the rank has left, and otherwise from when that finishes. It is a *listener* if its
/// future is a wait that may last until the rank leaves.
class Callback final : public Continuation, public CallbackJob {
public:
    /// Runs `work` once `completion`, which `work` owns, has finished. `scheduler` is the completion's if that is
    /// unfinished, and may otherwise be null. Throws `Error` if that would keep a listener going while its rank leaves.
    static void start(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work);

    /// The scheduler of the callback that this thread is running, or null.
    static const Scheduler* running_for() noexcept;

    /// `scheduler` waits no longer for the callback that this thread is running, if that is one of its own.
    static void stop_counting_this_thread(const Scheduler& scheduler) noexcept;

    /// The process has begun to exit. No callback that exists by now will start, since what it uses may be destroyed.
    static void on_exit() noexcept;
    static bool is_exiting() noexcept;

    Callback(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work);
    ~Callback() override { count_in(nullptr); }

private:
    using Count = std::atomic<std::size_t> Scheduler::*;

    void on_finished() noexcept override;
    void run() noexcept override;
    void call() noexcept;
    void forgo() noexcept;
    void refuse_to_listen_again(Completion& next);
    void count_in(Count count) noexcept;

    Completion& completion_;  // until `work_` runs
    std::shared_ptr<Scheduler> scheduler_;
    std::unique_ptr<Work> work_;
    Progress::Sleeper sleeper_;
    Count count_ = nullptr;
    bool is_from_before_exit_;
    bool is_ended_listener_ = false;
    std::exception_ptr refusal_;  // may escape without counting as a failure
};

}  // namespace tutti::detail
