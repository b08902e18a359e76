#include "control/coordinator/quorum.hpp"

#include <algorithm>
#include <utility>

namespace tutti::detail {

Quorum::Quorum(JobMembership& membership, JobView committed, std::vector<JobView> undecided)
    : membership_(membership), committed_(std::move(committed)), undecided_(std::move(undecided)) {
    for (const JobView& view : undecided_) latest_epoch_ = std::max(latest_epoch_, view.epoch);
}

void Quorum::exclude(RankLoss loss) {
    const auto entry = losses_.try_emplace(loss.rank, loss).first;
    if (entry->second.kind == RankLoss::Kind::cut_off || loss.kind == RankLoss::Kind::ended)
        entry->second = std::move(loss);
}

void Quorum::propose() {
    if (is_voting_ || (losses_.empty() && undecided_.empty() && admitted_ == membership_.admitted().size())) return;
    is_voting_ = true;
    admitted_ = membership_.admitted().size();
    in_favour_.clear();
    JobView& view = undecided_.emplace_back(JobView{++latest_epoch_});
    std::ranges::copy_if(membership_.admitted(), std::back_inserter(view.members),
                         [&](int rank) { return !membership_.is_gone(rank) && !losses_.contains(rank); });
    membership_.send_to_admitted(ProposeView{view});
}

void Quorum::accept(int rank, std::uint64_t epoch) {
    if (epoch == latest_epoch_) in_favour_.insert(rank);
}

bool Quorum::has_ended(int rank) const {
    const auto loss = losses_.find(rank);
    return membership_.is_gone(rank) || (loss != losses_.end() && loss->second.kind == RankLoss::Kind::ended);
}

bool Quorum::may_vote(int rank) const {
    const auto loss = losses_.find(rank);
    return membership_.is_present(rank) && (loss == losses_.end() || loss->second.kind == RankLoss::Kind::cut_off);
}

bool Quorum::is_quorum_of_all_views(const auto& is_in_favour) const {
    const auto is_quorum_of = [&](const JobView& view) {
        int lead = 0;
        std::optional<bool> lowest_is_in_favour;
        for (const int rank : view.members) {
            if (has_ended(rank) || leaving_.contains(rank)) continue;
            lead += is_in_favour(rank) ? 1 : -1;
            if (!lowest_is_in_favour) lowest_is_in_favour = is_in_favour(rank);
        }
        return lead > 0 || (lead == 0 && lowest_is_in_favour.value_or(true));
    };
    return is_quorum_of(committed_) && std::ranges::all_of(undecided_, is_quorum_of);
}

std::optional<std::vector<RankLoss>> Quorum::find_defeat() const {
    if (losses_.empty() || is_quorum_of_all_views([&](int rank) { return may_vote(rank); })) return std::nullopt;
    std::vector<RankLoss> unreachable;
    for (const auto& [rank, loss] : losses_) {
        if (!has_ended(rank) && !may_vote(rank)) unreachable.push_back(loss);
    }
    return unreachable;
}

std::optional<std::vector<RankLoss>> Quorum::commit() {
    if (!is_voting_ || !is_quorum_of_all_views([&](int rank) { return in_favour_.contains(rank); }))
        return std::nullopt;
    is_voting_ = false;
    committed_ = std::move(undecided_.back());
    undecided_.clear();
    std::vector<RankLoss> out;
    std::erase_if(losses_, [&](const auto& entry) {
        const bool is_out = has_ended(entry.first) || !std::ranges::binary_search(committed_.members, entry.first);
        if (is_out) out.push_back(entry.second);
        return is_out;
    });
    return out;
}

}  // namespace tutti::detail
