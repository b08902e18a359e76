#include "control/coordinator/failures.hpp"

namespace tutti::detail {

void Failures::pass_on(int origin, const SetFailed& failed) {
    // A transport may notice a death before the coordinator does, and its victim must not become a suspect first.
    if (failed.fault.code == Errc::peer_lost) {
        suspect_those_present(failed.fault.ranks);
    } else {
        root_causes_.suspect(origin);
    }
    if (has_failed(failed.set, failed.horizon)) return;

    std::vector<int> others = failed.members;
    std::erase(others, origin);
    tell(others, failed);
}

void Failures::announce(const SetFailed& failed) {
    if (has_failed(failed.set, failed.horizon)) return;
    suspect_those_present(failed.fault.ranks);
    tell(failed.members, failed);
}

bool Failures::has_failed(SetId set, std::uint64_t sequence) const {
    const auto entry = horizons_.find(set);
    return entry != horizons_.end() && entry->second <= sequence;
}

void Failures::suspect_those_present(std::span<const int> ranks) {
    for (const int rank : ranks) {
        if (membership_.is_present(rank)) root_causes_.suspect(rank);
    }
}

void Failures::tell(std::span<const int> ranks, const SetFailed& failed) {
    horizons_[failed.set] = failed.horizon;
    root_causes_.record(failed.fault);
    membership_.send(ranks, failed);
}

}  // namespace tutti::detail
