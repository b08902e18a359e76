#pragma once

#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "actors/sets/rank_state.hpp"
#include "job.hpp"
#include "waits.hpp"
#include "work.hpp"

namespace tutti::detail::simulation {

/// What a rank's user does: run a workload on a set. After an error it shrinks the set, admits replacements if the job
/// has any, and runs the new set's workload, until one has gone well.
class Program {
public:
    Program(Job& job, RankState& rank_state, int rank, std::span<const Locality> ranks, std::function<void(Time)> wake);

    void begin(const Reconfigured& whole);

    /// Makes at most one move. Returns false if it has to wait.
    bool advance();

    void on_finished(Completion& completion);

    bool is_idle() const { return running_.empty() && !reconfiguration_; }
    bool is_over() const { return stage_ == Stage::over; }

    /// Checks that nothing is left of its operations.
    void audit_exit();

    /// What finishes from now on is not checked.
    void abandon() { is_abandoned_ = true; }

private:
    enum class Stage : std::uint8_t { running, reconfiguration, sending_stray, over };

    struct Release {
        void operator()(Completion* completion) const { completion->release(); }
    };
    using Handle = std::unique_ptr<Completion, Release>;

    struct Running {
        Handle completion;
        Work& work;
        std::size_t action;
        Time start;
        bool is_checked = false;
    };

    SetActor* open(SetId id, const std::vector<int>& members);
    void close_sets(std::size_t kept);
    void abort(SetActor& set);
    bool run_next_action();
    void disrupt();
    void perform(std::size_t index, const Action& action);
    void submit(std::size_t index, const Action& action, Kind kind);
    void begin_wait();
    void withdraw_and_repeat(std::size_t index, const Action& action);
    bool cancel(Running& receive);
    void end_workload();
    bool send_stray();
    void reconfigure(Kind kind, int at_least = 0);
    void end_reconfiguration();
    void audit_transfers();
    void compute(Time span);
    bool is_at_trigger() const;
    std::chrono::milliseconds timeout() const;

    Job& job_;
    const Scenario& scenario_;
    RankState& rank_state_;
    int rank_;
    std::span<const Locality> ranks_;
    std::function<void(Time)> wake_;
    Random random_;
    Waits waits_;

    Stage stage_ = Stage::running;
    SetId whole_ = 0;
    Workload workload_;
    std::vector<SetActor*> sets_;  // as in the workload; null where this rank is no member
    std::size_t next_ = 0;
    Time resumes_{};
    bool has_error_ = false;
    bool has_unwound_ = false;
    bool is_disrupted_ = false;
    bool leaves_early_ = false;
    bool is_abandoned_ = false;

    std::deque<Work> works_;  // kept to the end, to see that nothing writes to them
    std::list<Running> running_;

    Handle stray_;
    Handle reconfiguration_;
    Kind reconfiguration_kind_ = Kind::shrink;
    Reconfigured outcome_;
};

}  // namespace tutti::detail::simulation
