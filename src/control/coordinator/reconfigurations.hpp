#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "control/coordinator/failures.hpp"
#include "control/coordinator/spare_pool.hpp"

namespace tutti::detail {

/// Decides the calls of `shrink` and `admit`. A call ends on a rank only by this decision, so members cannot differ on
/// it, and of the sides of a partition only one can hear it.
class Reconfigurations {
public:
    Reconfigurations(JobMembership& membership, Failures& failures, SparePool& spare_pool,
                     RootCauseTracker& root_causes)
        : membership_(membership), failures_(failures), spare_pool_(spare_pool), root_causes_(root_causes) {}

    /// An earlier coordinator has decided these calls, so whoever makes one gets the same answer. The new set of an
    /// `unchanged` call has the members of the old.
    void inherit(const std::vector<Reconfigured>& outcomes, std::set<SetId> unchanged);

    void call(int rank, Reconfigure reconfigure);
    void note_waiting(int rank, const ReconfigureWaiting& waiting);
    void withdraw(int rank, const Withdraw& withdraw);
    void note_link_down(int rank, int peer) { cuts_.insert(std::minmax(rank, peer)); }

    /// Decides what can be. Stops at a rank that has to be put out of the job first, since others cannot reach it.
    std::optional<RankLoss> resolve_pending();

private:
    struct Call {
        Reconfigure subject{};
        std::set<int> awaited{};  ///< Members that have not called. The first is not known to be gone.
        std::set<int> callers{};  ///< Not yet answered.
        std::optional<Fault> fault{};
        bool differs = false;  ///< The members' digests. Their inquiries will find out how.
    };

    /// Each returns true if nobody will ask for the call again.
    bool settle_shrink(Call& call, std::optional<RankLoss>& eviction);
    bool settle_admission(Call& call);

    std::optional<Fault> find_loss(const Reconfigure& subject) const;
    std::optional<Fault> find_shortage(const Reconfigure& subject) const;
    void fail_set_if(const std::optional<Fault>& fault, const Reconfigure& subject);
    std::optional<RankLoss> choose_eviction(const std::vector<int>& survivors) const;
    void refuse(Call& call);

    JobMembership& membership_;
    Failures& failures_;
    SparePool& spare_pool_;
    RootCauseTracker& root_causes_;
    std::map<SetId, Call> calls_;
    std::map<SetId, Reconfigured> inherited_;
    std::set<SetId> inherited_unchanged_;
    std::set<std::pair<int, int>> cuts_;
};

}  // namespace tutti::detail
