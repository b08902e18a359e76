#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "control/coordinator/effects.hpp"
#include "control/messages.hpp"

namespace tutti::detail {

/// Remembers what went wrong first, so that the launcher can tell the rank that caused a failure from the ranks that
/// only suffered it. It forgets the failures from which the job has recovered.
class RootCauseTracker {
public:
    /// A rank that stays in the job for this long after a fault is taken to have caught it.
    static constexpr std::chrono::seconds memory{5};

    struct RankHistory {
        bool is_gone = false;
        bool was_missed = false;               ///< An operation has failed for lack of it.
        bool was_left_out = false;             ///< By a shrink.
        std::shared_ptr<const Fault> fault{};  ///< What may have made it go.
    };

    explicit RootCauseTracker(int size) : ranks_(size) {}

    void advance(ControlTime now);

    /// `rank` caused trouble. A rank that is a suspect already keeps its place.
    void suspect(int rank);

    /// Its connection or its process has ended.
    void lost(int rank);

    /// Leaving early fails the others too, but is forgotten if the rank joins again.
    void left(int rank);

    /// What made a rank leave, which says more than that it aborted a set on its way out.
    void note_exception(int rank, const std::string& text);

    void joined(int rank);
    void record(const Fault& fault);

    /// A shrink of the set of these `members` has left some of them out.
    void recovered(const std::vector<int>& members);

    /// Ranks in the order in which they first caused trouble or went, so that a cause comes before its victims.
    const std::vector<int>& suspects() const { return suspects_; }

    /// Where the present trouble began: a failure that a rank reported or the coordinator found.
    std::optional<Fault> first_fault() const { return fault_ ? std::optional(*fault_) : std::nullopt; }

    const RankHistory& history(int rank) const { return ranks_[rank].history; }

private:
    struct Rank {
        bool is_suspect = false;
        RankHistory history{};
        ControlTime gone_at{};
    };

    void forget();

    std::vector<Rank> ranks_;
    std::vector<int> suspects_;
    std::shared_ptr<const Fault> fault_;
    ControlTime fault_at_{};
    bool has_one_gone_since_ = false;
    ControlTime now_{};
};

}  // namespace tutti::detail
