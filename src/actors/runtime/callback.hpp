#pragma once

#include <tutti/detail/work.hpp>

#include <memory>

#include "actors/runtime/callback_threads.hpp"
#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// What the program has passed to `Future::then`. It counts among its scheduler's `callbacks` until it has returned:
/// from the start if its future is sure to finish before the rank has left, and otherwise from when that finishes.
class Callback final : public Continuation, public CallbackJob {
public:
    /// Runs `work` once `completion`, which `work` owns, has finished. `scheduler` is the completion's if that is
    /// unfinished, and may otherwise be null.
    static void start(Completion& completion, std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work);

    /// The scheduler of the callback that this thread is running, or null.
    static const Scheduler* running_for() noexcept;

    /// No rank waits any longer for the callback that this thread is running, if it is running one.
    static void stop_counting_this_thread() noexcept;

    Callback(std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Work> work);
    ~Callback() override { set_counted(false); }

private:
    void on_finished() noexcept override;
    void run() noexcept override;
    void set_counted(bool is_counted) noexcept;

    std::shared_ptr<Scheduler> scheduler_;
    std::unique_ptr<Work> work_;
    Progress::Sleeper sleeper_;
    bool is_counted_ = false;
};

}  // namespace tutti::detail
