#include "control/coordinator/root_cause_tracker.hpp"

#include <utility>

namespace tutti::detail {

void RootCauseTracker::advance(ControlTime now) {
    now_ = now;
    if (fault_ && now - fault_at_ > memory) forget();
}

void RootCauseTracker::suspect(int rank) {
    if (!std::exchange(ranks_[rank].is_suspect, true)) suspects_.push_back(rank);
}

void RootCauseTracker::lost(int rank) {
    Rank& known = ranks_[rank];
    if (known.history.is_gone && now_ - known.gone_at > memory) known.history.fault.reset();
    left(rank);
}

void RootCauseTracker::left(int rank) {
    suspect(rank);
    Rank& known = ranks_[rank];
    if (std::exchange(known.history.is_gone, true)) return;
    known.history.fault = fault_;
    known.gone_at = now_;
    has_one_gone_since_ = true;
}

void RootCauseTracker::joined(int rank) {
    if (!ranks_[rank].history.is_gone) return;
    ranks_[rank].history = {};
    forget();
}

void RootCauseTracker::note_exception(int rank, const std::string& text) {
    std::shared_ptr<const Fault>& fault = ranks_[rank].history.fault;
    if (!fault || fault->code == Errc::aborted) fault = std::make_shared<Fault>(Fault{Errc::system, text, {rank}});
}

void RootCauseTracker::record(const Fault& fault) {
    if (fault.code == Errc::peer_lost) {
        for (const int rank : fault.ranks) ranks_[rank].history.was_missed = true;
    }
    // No other fault brings these about, so the ranks have gone on after the one before.
    const bool is_fresh = fault.code == Errc::mismatch || fault.code == Errc::invalid_argument ||
                          (fault.code == Errc::timeout && fault_ && fault_->code != Errc::timeout);
    if (fault_ && (!is_fresh || has_one_gone_since_)) return;
    fault_ = std::make_shared<Fault>(fault);
    fault_at_ = now_;
    has_one_gone_since_ = false;
}

void RootCauseTracker::recovered(const std::vector<int>& members) {
    for (const int rank : members) ranks_[rank].history.was_left_out = ranks_[rank].history.is_gone;
    forget();
}

void RootCauseTracker::forget() {
    fault_.reset();
    std::erase_if(suspects_, [&](int rank) { return !ranks_[rank].history.is_gone; });
    for (Rank& rank : ranks_) rank.is_suspect = rank.history.is_gone;
}

}  // namespace tutti::detail
