#include "control/coordinator/blame.hpp"

#include <utility>

namespace tutti::detail {

void Blame::advance(CoordinatorTime now) {
    now_ = now;
    if (fault_ && now - fault_at_ > memory) forget();
}

void Blame::suspect(int rank) {
    if (!std::exchange(ranks_[rank].is_suspect, true)) suspects_.push_back(rank);
}

void Blame::lost(int rank) {
    Rank& known = ranks_[rank];
    if (known.trace.is_gone && now_ - known.gone_at > memory) known.trace.fault.reset();
    left(rank);
}

void Blame::left(int rank) {
    suspect(rank);
    Rank& known = ranks_[rank];
    if (std::exchange(known.trace.is_gone, true)) return;
    known.trace.fault = fault_;
    known.gone_at = now_;
    has_one_gone_since_ = true;
}

void Blame::joined(int rank) {
    if (!ranks_[rank].trace.is_gone) return;
    ranks_[rank].trace = {};
    forget();
}

void Blame::note_exception(int rank, const std::string& text) {
    std::shared_ptr<const Fault>& fault = ranks_[rank].trace.fault;
    if (!fault || fault->code == Errc::aborted) fault = std::make_shared<Fault>(Fault{Errc::system, text, {rank}});
}

void Blame::record(const Fault& fault) {
    if (fault.code == Errc::peer_lost) {
        for (const int rank : fault.ranks) ranks_[rank].trace.was_missed = true;
    }
    // No other fault brings these about, so the ranks have gone on after the one before.
    const bool is_fresh = fault.code == Errc::mismatch || fault.code == Errc::invalid_argument ||
                          (fault.code == Errc::timeout && fault_ && fault_->code != Errc::timeout);
    if (fault_ && (!is_fresh || has_one_gone_since_)) return;
    fault_ = std::make_shared<Fault>(fault);
    fault_at_ = now_;
    has_one_gone_since_ = false;
}

void Blame::recovered(const std::vector<int>& members) {
    for (const int rank : members) ranks_[rank].trace.was_left_out = ranks_[rank].trace.is_gone;
    forget();
}

void Blame::forget() {
    fault_.reset();
    std::erase_if(suspects_, [&](int rank) { return !ranks_[rank].trace.is_gone; });
    for (Rank& rank : ranks_) rank.is_suspect = rank.trace.is_gone;
}

}  // namespace tutti::detail
