#include "control/coordinator/reconfigurations.hpp"

#include <algorithm>

#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::detail {

void Reconfigurations::inherit(const std::vector<Reconfigured>& outcomes, std::set<SetId> unchanged) {
    for (const Reconfigured& outcome : outcomes) inherited_.try_emplace(outcome.successor, outcome);
    inherited_unchanged_ = std::move(unchanged);
}

void Reconfigurations::call(int rank, Reconfigure reconfigure) {
    if (inherited_unchanged_.contains(reconfigure.successor))
        return membership_.send(rank, Reconfigured{reconfigure.successor, reconfigure.members, 0, reconfigure.options});
    if (const auto outcome = inherited_.find(reconfigure.successor); outcome != inherited_.end())
        return membership_.send(rank, outcome->second);
    const auto [entry, is_new] = calls_.try_emplace(reconfigure.successor);
    Call& call = entry->second;
    if (!reconfigure.admits && !reconfigure.fault.message.empty() && !call.fault) call.fault = reconfigure.fault;
    if (is_new) {
        call.awaited.insert(reconfigure.members.begin(), reconfigure.members.end());
        call.subject = std::move(reconfigure);
    } else {
        call.differs |= reconfigure.digest != call.subject.digest;
        call.subject.sequence = std::min(call.subject.sequence, reconfigure.sequence);
    }
    call.awaited.erase(rank);
    call.callers.insert(rank);
}

void Reconfigurations::note_waiting(int rank, const ReconfigureWaiting& waiting) {
    const auto entry = calls_.find(waiting.successor);
    if (entry == calls_.end()) return;
    const Call& call = entry->second;
    Absent absent{.set = waiting.successor};
    std::ranges::copy_if(call.awaited, std::back_inserter(absent.ranks),
                         [&](int one) { return !membership_.is_gone(one); });
    const bool speaks_for_all = !call.callers.empty() && rank == *call.callers.begin();
    if (speaks_for_all && !call.subject.admits) membership_.send(absent.ranks, waiting);
    membership_.send(rank, std::move(absent));
}

void Reconfigurations::withdraw(int rank, const Withdraw& withdraw) {
    const auto entry = calls_.find(withdraw.successor);
    if (entry == calls_.end() || entry->second.subject.admits) return;  // that fails with its set
    entry->second.awaited.erase(rank);
    if (!entry->second.fault) entry->second.fault = withdraw.fault;
}

std::optional<RankLoss> Reconfigurations::resolve_pending() {
    std::optional<RankLoss> eviction;
    for (auto entry = calls_.begin(); entry != calls_.end() && !eviction;) {
        Call& call = entry->second;
        const bool is_over = call.subject.admits ? settle_admission(call) : settle_shrink(call, eviction);
        entry = is_over ? calls_.erase(entry) : std::next(entry);
    }
    return eviction;
}

bool Reconfigurations::settle_shrink(Call& call, std::optional<RankLoss>& eviction) {
    while (!call.awaited.empty() && membership_.is_gone(*call.awaited.begin()))
        call.awaited.erase(call.awaited.begin());
    // A member that waits in the set for one that is shrinking it would not notice the loss by itself.
    if (!call.awaited.empty()) fail_set_if(find_loss(call.subject), call.subject);
    if (call.fault) refuse(call);
    if (!call.awaited.empty()) return false;

    std::vector<int> survivors;
    std::ranges::copy_if(call.subject.members, std::back_inserter(survivors),
                         [&](int one) { return call.callers.contains(one) && membership_.is_present(one); });
    eviction = choose_eviction(ascending(survivors));
    if (eviction) return false;
    // A shrink that drops nobody may as well serve to spread an error that is about to end the job.
    if (!survivors.empty() && survivors != call.subject.members) root_causes_.recovered(call.subject.members);
    membership_.send(survivors, Reconfigured{.successor = call.subject.successor, .members = survivors});
    return true;
}

/// The rank that is cut off from most others, and of those the last.
std::optional<RankLoss> Reconfigurations::choose_eviction(const std::vector<int>& survivors) const {
    std::map<int, std::vector<int>> unreached;
    for (const auto& [one, other] : cuts_) {
        if (!std::ranges::binary_search(survivors, one) || !std::ranges::binary_search(survivors, other)) continue;
        unreached[one].push_back(other);
        unreached[other].push_back(one);
    }
    if (unreached.empty()) return std::nullopt;
    const auto& [rank, peers] = *std::ranges::max_element(
        unreached, {}, [](const auto& entry) { return std::pair(entry.second.size(), entry.first); });
    return RankLoss{rank, fmt::format("is cut off from {}", ranks_text(peers)), RankLoss::Kind::cut_off};
}

bool Reconfigurations::settle_admission(Call& call) {
    const Reconfigure& subject = call.subject;
    fail_set_if(find_loss(subject), subject);
    fail_set_if(find_shortage(subject), subject);
    if (failures_.has_failed(subject.set, subject.sequence)) {
        refuse(call);
        return true;  // a later caller finds the set failed too
    }
    if (!call.awaited.empty() || call.differs) return false;
    const std::vector<int> newcomers = spare_pool_.waiting();
    if (std::ssize(newcomers) < subject.at_least) return false;

    Reconfigured outcome{subject.successor, subject.members, static_cast<int>(newcomers.size()), subject.options};
    for (const int rank : newcomers) {
        membership_.admit(rank);
        outcome.members.push_back(rank);
    }
    for (const int rank : outcome.members) {
        if (!newcomers.empty() && spare_pool_.is_replacement(rank))
            outcome.replacements.push_back(spare_pool_.introduce(rank));
    }
    if (!newcomers.empty()) membership_.announce_standbys();  // first, so that no member of the new set is unknown
    membership_.send(outcome.members, outcome);
    return true;
}

std::optional<Fault> Reconfigurations::find_loss(const Reconfigure& subject) const {
    if (failures_.has_failed(subject.set, subject.sequence)) return std::nullopt;
    const auto gone = std::ranges::find_if(subject.members, [&](int rank) { return membership_.is_gone(rank); });
    if (gone == subject.members.end()) return std::nullopt;
    const std::string needer =
        subject.admits ? subject.title : fmt::format("the set {{{}}}", runs_text(subject.members));
    return Fault{Errc::peer_lost,
                 fmt::format("{} needs rank {}, which {}", needer, *gone, membership_.departure_reason(*gone)),
                 {*gone}};
}

std::optional<Fault> Reconfigurations::find_shortage(const Reconfigure& subject) const {
    if (subject.at_least <= 0 || subject.at_least <= spare_pool_.potential()) return std::nullopt;
    return Fault{Errc::invalid_argument,
                 fmt::format("{} {}", subject.title, too_few_replacements(subject.at_least, spare_pool_.potential()))};
}

void Reconfigurations::fail_set_if(const std::optional<Fault>& fault, const Reconfigure& subject) {
    if (fault) failures_.announce({subject.set, subject.members, subject.sequence, *fault});
}

void Reconfigurations::refuse(Call& call) {
    membership_.send(std::vector(call.callers.begin(), call.callers.end()),
                     Reconfigured{.successor = call.subject.successor, .fault = call.fault.value_or(Fault{})});
    call.callers.clear();
}

}  // namespace tutti::detail
