#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "actors/sets/completion.hpp"
#include "scenario.hpp"

namespace tutti::detail::simulation {

/// Knows what was done to the job, and checks against that what the ranks see. It keeps the first broken promise.
class Checker {
public:
    /// A rank's call that has ended.
    struct Ending {
        int rank;
        SetId whole;                      ///< The set of its workload.
        const std::vector<int>& members;  ///< Of the set that it was called on.
        std::vector<int> needed;          ///< The ranks whose loss it must notice.
        Time start;
        const Failure* failure;
    };

    Checker(const Scenario& scenario, const Timeline& timeline)
        : scenario_(scenario), timeline_(timeline), ranks_(scenario.size + scenario.spare) {}

    void require(bool holds, int rank, std::string_view otherwise);
    const std::string& violation() const { return violation_; }

    /// It is out of the job, or soon will be, and the others must know `within` so long.
    void note_loss(int rank, Time within);
    void note_death(int rank);

    /// These ranks, and the others, hear nothing more of each other. The checker works out which side has to stop.
    void note_silence(const std::vector<int>& ranks);

    /// It may be lost or not, and nothing is promised about the time.
    void note_doubt(int rank) { note_loss(rank, never / 2); }

    void note_eviction(int rank);
    void note_refusal(int rank, const Fault& fault);
    void note_freeze(int rank) { ranks_[rank].was_frozen = true; }
    void note_partition(int rank) { ranks_[rank].is_partitioned = true; }
    void note_abort(int rank) { ranks_[rank].has_aborted = true; }
    void note_success(int rank) { ranks_[rank].has_succeeded = true; }

    /// It has found that a message was not received.
    void note_stray_report(int rank, std::string_view text);

    /// Of an action, by its index, or of the `shrink` that follows them.
    void note_call(SetId whole, std::size_t action, int rank) { callers_[{whole, action}].insert(rank); }
    bool have_called(SetId whole, std::size_t action, const std::vector<int>& ranks);
    static constexpr std::size_t shrink_action = -1;

    void check_operation(const Ending& ending);
    void check_reconfiguration(const Ending& ending, Kind kind, const Reconfigured& outcome);

    /// Once all have ended.
    void check_run();

    bool is_lost(int rank) const { return ranks_[rank].known_by != never; }
    bool is_partitioned(int rank) const { return ranks_[rank].is_partitioned; }

private:
    struct RankFacts {
        Time known_by = never;
        bool was_frozen = false;
        bool is_partitioned = false;
        bool has_aborted = false;
        bool has_succeeded = false;
        bool is_dead = false;
        bool is_refused = false;
        std::set<int> left_out{};                          ///< By its shrinks.
        std::map<std::pair<SetId, Kind>, int> attempts{};  ///< At reconfiguration.
    };

    bool is_outvoted_by(const std::vector<int>& unreachable) const;
    void check_agreement();
    void check_error(const Ending& ending);
    bool fits(const Error& error, const Ending& ending) const;
    Time longest_wait(const Ending& ending) const;

    const Scenario& scenario_;
    const Timeline& timeline_;
    std::vector<RankFacts> ranks_;
    std::map<std::pair<SetId, std::size_t>, std::set<int>> callers_;
    /// For each call: the members of each outcome, with none for an error, and the ranks that got that outcome.
    std::map<std::tuple<SetId, Kind, int>, std::map<std::vector<int>, std::vector<int>>> decisions_;
    std::set<Errc> codes_;
    bool is_stray_reported_ = false;
    std::string violation_;
};

}  // namespace tutti::detail::simulation
