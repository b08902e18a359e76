#pragma once

#include <cstdint>
#include <map>

#include "control/coordinator/job_membership.hpp"
#include "control/coordinator/root_cause_tracker.hpp"

namespace tutti::detail {

/// The sets of one generation that have failed. Members hear of each once, and again only if its horizon falls.
class Failures {
public:
    Failures(JobMembership& membership, RootCauseTracker& root_causes)
        : membership_(membership), root_causes_(root_causes) {}

    /// Tells the other members what `origin` has found.
    void pass_on(int origin, const SetFailed& failed);

    /// Tells all members what the coordinator has found.
    void announce(const SetFailed& failed);

    bool has_failed(SetId set) const { return horizons_.contains(set); }

    /// Whether the members have been told that this collective cannot finish.
    bool has_failed(SetId set, std::uint64_t sequence) const;

private:
    void suspect_those_present(std::span<const int> ranks);
    void tell(std::span<const int> ranks, const SetFailed& failed);

    JobMembership& membership_;
    RootCauseTracker& root_causes_;
    std::map<SetId, std::uint64_t> horizons_;
};

}  // namespace tutti::detail
