// When a job's processes are told to end: a failure that it cannot tolerate starts the grace, TERM follows that, and
// KILL follows TERM.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/outcome.hpp"

namespace tutti::detail {

inline constexpr std::chrono::milliseconds term_to_kill = std::chrono::seconds(2);

class Shutdown {
public:
    /// What the policy acts through.
    class Actions {
    public:
        /// Whether the job goes on, though `ranks` have just failed, or have ended before they were admitted.
        virtual bool tolerates(std::span<const int> ranks) = 0;

        virtual bool has_admitted(int replacement) const = 0;

        /// Signals every process of the job that is not in `spared_group`.
        virtual void signal_job(int signal, pid_t spared_group) = 0;

        /// Has `time_is_up` called after `delay`, in place of any call that is due.
        virtual void set_timer(std::chrono::milliseconds delay) = 0;

        /// Kills what is left of the job, and gives the outcome.
        virtual void finish() = 0;

    protected:
        ~Actions() = default;
    };

    /// The grace has run out while processes of the job still ran.
    struct Cutoff {
        std::chrono::milliseconds grace{};
        std::ptrdiff_t ranks = 0;  ///< How many of those were ranks.
    };

    /// `statuses` are by rank.
    Shutdown(Actions& actions, std::vector<RankStatus> statuses, std::chrono::milliseconds grace)
        : actions_(actions), grace_(grace), statuses_(std::move(statuses)) {}

    /// It gets the next rank.
    void add_replacement() { statuses_.push_back({.is_member = false}); }
    void set_host(int replacement, std::string host) { statuses_[replacement].host = std::move(host); }

    void rank_ended(int rank, int wait_status);
    void rank_evicted(int rank, std::string reason);

    /// Nothing more will be heard of these processes, none of which had ended.
    void ranks_lost(std::span<const int> ranks, const std::string& reason);

    /// Some processes were reaped, and `processes_left` says whether the job has others.
    void reaped(bool processes_left);

    /// The launcher got `signal`, and so did the process group `reached_group`, unless that is 0.
    void interrupt(int signal, pid_t reached_group);

    /// Skips whatever waiting is left.
    void kill();

    void time_is_up();

    std::span<const RankStatus> statuses() const noexcept { return statuses_; }

    bool has_begun() const noexcept { return stage_ != Stage::running; }

    /// The rank whose end the job could not tolerate.
    std::optional<int> fatal_rank() const noexcept { return fatal_rank_; }

    /// The first signal that the launcher got, or 0.
    int interruption() const noexcept { return interruption_; }

    const std::optional<Cutoff>& cutoff() const noexcept { return cutoff_; }

private:
    enum class Stage { running, grace, terminating, over };

    void note_admissions();
    void assess_failures(std::vector<int> ranks);
    void begin_grace();
    void give_grace(std::chrono::milliseconds grace);
    void terminate();
    void terminate_unless_a_rank_can_report();
    void mark_running_ranks();

    Actions& actions_;
    std::chrono::milliseconds grace_;
    std::vector<RankStatus> statuses_;
    Stage stage_ = Stage::running;
    int interruption_ = 0;
    std::optional<int> fatal_rank_;
    std::optional<std::chrono::milliseconds> running_grace_;  // while that is what the timer measures
    std::optional<Cutoff> cutoff_;
};

}  // namespace tutti::detail
