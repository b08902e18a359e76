#pragma once

#include <map>
#include <set>
#include <vector>

#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// Passes on what ranks are doing to those that wait for them. However many ask, a rank owes one answer at a time.
class DoingsRelay {
public:
    explicit DoingsRelay(Roster& roster) : roster_(roster) {}

    void seek(int asker, const Seek& seek) {
        for (const int rank : seek.ranks) {
            if (!roster_.is_present(rank)) continue;
            if (askers_[rank].empty()) roster_.send(rank, Seek{});
            askers_[rank].insert(asker);
        }
    }

    void answer(int rank, Doing doing) {
        doing.rank = rank;
        const auto askers = askers_.extract(rank);
        if (!askers) return;
        roster_.send(std::vector(askers.mapped().begin(), askers.mapped().end()), std::move(doing));
    }

private:
    Roster& roster_;
    std::map<int, std::set<int>> askers_;
};

}  // namespace tutti::detail
