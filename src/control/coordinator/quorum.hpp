#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// The votes without which a coordinator neither takes over nor puts out a rank that may be alive. This is dynamic
/// voting: a new view needs a quorum of the last committed view, and of each later one that may have been committed.
///
/// A quorum is more than half of a view's members, or half with its lowest rank. Ranks that have ended do not count.
class Quorum {
public:
    /// A successor passes the views that are still `undecided`, and begins with a vote.
    Quorum(JobMembership& membership, JobView committed, std::vector<JobView> undecided = {});

    /// The next view will be without this rank.
    void exclude(RankLoss loss);

    /// This rank has asked to leave. An earlier coordinator may have stopped counting it, so it must count nowhere.
    void note_leaving(int rank) { leaving_.insert(rank); }
    const std::set<int>& leaving() const { return leaving_; }

    /// Begins a vote, if one is due and none is under way. So many losses at once cost two votes.
    void propose();

    void accept(int rank, std::uint64_t epoch);

    /// If the vote can no longer be won, returns the ranks that are out of reach.
    std::optional<std::vector<RankLoss>> find_defeat() const;

    /// Ends a vote that has been won, and returns the ranks that are now out.
    std::optional<std::vector<RankLoss>> commit();

private:
    bool has_ended(int rank) const;
    bool may_vote(int rank) const;
    bool is_quorum_of_all_views(const auto& is_in_favour) const;

    JobMembership& membership_;
    JobView committed_;
    std::vector<JobView> undecided_;
    std::uint64_t latest_epoch_ = committed_.epoch;
    std::size_t admitted_ = membership_.admitted().size();  ///< As of the latest view.
    std::map<int, RankLoss> losses_;
    std::set<int> leaving_;
    std::set<int> in_favour_;
    bool is_voting_ = false;
};

}  // namespace tutti::detail
