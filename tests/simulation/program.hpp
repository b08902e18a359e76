#pragma once

#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "actors/sets/rank_state.hpp"
#include "job.hpp"
#include "work.hpp"

namespace tutti::detail::simulation {

/// What a rank's user does: play a score on a set. After an error it shrinks the set, admits replacements if the job
/// has any, and plays the new set's score, until one has gone well.
class Program {
public:
    Program(Job& job, RankState& participant, int rank, std::span<const Locality> ranks,
            std::function<void(Time)> wake);

    void begin(const Reconfigured& whole);

    /// Makes at most one move. Returns false if it has to wait.
    bool advance();

    void on_finished(Completion& completion);

    bool is_idle() const { return running_.empty() && !regrouping_; }
    bool is_over() const { return stage_ == Stage::over; }

    /// Checks that nothing is left of its operations.
    void audit_exit();

    /// What finishes from now on is not judged.
    void abandon() { is_abandoned_ = true; }

private:
    enum class Stage : std::uint8_t { playing, reconfiguration, sending_stray, over };

    struct Release {
        void operator()(Completion* completion) const { completion->release(); }
    };
    using Handle = std::unique_ptr<Completion, Release>;

    struct Running {
        Handle completion;
        Work& work;
        std::size_t action;
        Time start;
        bool is_judged = false;
    };

    SetActor* open(SetId id, const std::vector<int>& members);
    void close_sets(std::size_t kept);
    void abort(SetActor& set);
    bool play();
    void meet_mishap();
    void perform(std::size_t index, const Action& action);
    void submit(std::size_t index, const Action& action, Kind kind);
    void end_score();
    bool send_stray();
    void reconfigure(Kind kind, int at_least = 0);
    void end_reconfiguration();
    void audit_transfers();
    void think(Time span);
    bool is_at_trigger() const;
    std::chrono::milliseconds timeout() const;

    Job& job_;
    const Scenario& scenario_;
    RankState& rank_state_;
    int rank_;
    std::span<const Locality> ranks_;
    std::function<void(Time)> wake_;
    Dice dice_;

    Stage stage_ = Stage::playing;
    SetId whole_ = 0;
    Score score_;
    std::vector<SetActor*> sets_;  // as in the score; null where this rank is no member
    std::size_t next_ = 0;
    Time resumes_{};
    bool has_error_ = false;
    bool has_unwound_ = false;
    bool has_met_mishap_ = false;
    bool leaves_early_ = false;
    bool is_abandoned_ = false;

    std::deque<Work> works_;  // kept to the end, to see that nothing writes to them
    std::list<Running> running_;

    Handle stray_;
    Handle regrouping_;
    Kind regrouping_kind_ = Kind::shrink;
    Reconfigured outcome_;
};

}  // namespace tutti::detail::simulation
