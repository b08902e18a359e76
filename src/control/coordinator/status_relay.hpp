#pragma once

#include <map>
#include <set>
#include <vector>

#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// Passes on what ranks are doing to those that wait for them. However many ask, a rank owes one answer at a time.
class StatusRelay {
public:
    explicit StatusRelay(JobMembership& membership) : membership_(membership) {}

    void query(int asker, const StatusQuery& query) {
        for (const int rank : query.ranks) {
            if (!membership_.is_present(rank)) continue;
            if (askers_[rank].empty()) membership_.send(rank, StatusQuery{});
            askers_[rank].insert(asker);
        }
    }

    void answer(int rank, PeerStatus status) {
        status.rank = rank;
        const auto askers = askers_.extract(rank);
        if (!askers) return;
        membership_.send(std::vector(askers.mapped().begin(), askers.mapped().end()), std::move(status));
    }

private:
    JobMembership& membership_;
    std::map<int, std::set<int>> askers_;
};

}  // namespace tutti::detail
