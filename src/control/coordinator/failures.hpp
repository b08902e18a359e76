#pragma once

#include <cstdint>
#include <map>

#include "control/coordinator/blame.hpp"
#include "control/coordinator/job_membership.hpp"

namespace tutti::detail {

/// The sets of one generation that have failed. Members hear of each once, and again only if its horizon falls.
class Failures {
public:
    Failures(JobMembership& membership, Blame& blame) : membership_(membership), blame_(blame) {}

    /// Tells the other members what `origin` has found.
    void pass_on(int origin, const Failed& failed);

    /// Tells all members what the coordinator has found.
    void announce(const Failed& failed);

    bool has_failed(SetId set) const { return horizons_.contains(set); }

    /// Whether the members have been told that this collective cannot finish.
    bool has_failed(SetId set, std::uint64_t sequence) const;

private:
    void suspect_those_present(std::span<const int> ranks);
    void tell(std::span<const int> ranks, const Failed& failed);

    JobMembership& membership_;
    Blame& blame_;
    std::map<SetId, std::uint64_t> horizons_;
};

}  // namespace tutti::detail
