#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "actors/runtime/scheduler.hpp"
#include "job.hpp"

namespace tutti::detail::simulation {

/// A program's `then`, `when_any` and `wait_for`, on a real `Scheduler`. The program is in one wait at a time. Its next
/// turn stands in for the callback thread.
class Waits {
public:
    Waits(Job& job, int rank, std::function<void(Time)> wake) : job_(job), rank_(rank), wake_(std::move(wake)) {}

    /// Gives a call that has just started its scheduler, and a continuation that must run exactly once.
    void watch(Completion& completion);

    /// Each begins a wait, for completions that are watched. Null members are skipped. A wait that has lasted for
    /// `limit` is given up, which must leave its members alone.
    void call_back(Completion& completion, std::function<void()> callback);
    void await_first(const std::vector<Completion*>& members, Time limit, std::function<void()> if_given_up = {});

    bool is_waiting() const { return callback_ || first_.valid(); }

    /// Ends the wait if it can, and says whether it has.
    bool advance();

    /// All calls have finished.
    void audit() const;

private:
    class Once;

    static constexpr std::size_t none = -2;

    void continue_with(Completion& completion, std::function<void()> action);
    bool end_first();

    Job& job_;
    int rank_;
    std::function<void(Time)> wake_;
    std::shared_ptr<Scheduler> scheduler_ = Scheduler::make_stopped();
    int unfinished_ = 0;  // continuations

    std::function<void()> callback_;
    bool is_callback_due_ = false;

    std::size_t index_ = none;
    std::shared_ptr<std::size_t> expected_index_;
    Time deadline_{};
    std::function<void()> if_given_up_;
    Future<> first_;
};

}  // namespace tutti::detail::simulation
