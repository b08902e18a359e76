#include "control/coordinator/spare_pool.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail {

std::string too_few_replacements(int wanted, int possible) {
    return fmt::format("has at_least = {}, but only {} more can come; `tutti run --respawn` sets how many", wanted,
                       possible);
}

void SparePool::record(const Offers& round) {
    if (!replacements_.empty()) rounds_.push_back(round);
}

bool SparePool::exchange_offer(int rank, std::string offer) {
    Replacement& replacement = replacements_[rank - size_];
    if (replacement.deadline || replacement.offers.size() >= rounds_.size()) return false;
    membership_.send(rank, rounds_[replacement.offers.size()]);
    replacement.offers.push_back(std::move(offer));
    return true;
}

std::vector<int> SparePool::candidates() const {
    std::vector<int> ranks;
    for (int rank = size_; rank < membership_.size(); ++rank) {
        if (!membership_.is_admitted(rank) && !membership_.is_gone(rank)) ranks.push_back(rank);
    }
    return ranks;
}

std::vector<int> SparePool::waiting() const {
    std::vector<int> ranks = candidates();
    ranks.erase(std::ranges::find_if(ranks, [&](int rank) { return !replacements_[rank - size_].deadline; }),
                ranks.end());
    return ranks;
}

int SparePool::potential() const { return static_cast<int>(candidates().size()); }

std::optional<int> SparePool::find_overdue(ControlTime now) const {
    std::optional<int> unready;
    for (const int rank : candidates()) {
        const auto& deadline = replacements_[rank - size_].deadline;
        if (!deadline && !unready) unready = rank;
        if (deadline && unready && now >= *deadline) return unready;
    }
    return std::nullopt;
}

}  // namespace tutti::detail
