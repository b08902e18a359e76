#include "bootstrap/joining/job_topology.hpp"

#include <algorithm>
#include <set>

namespace tutti::detail {

Atlas::Atlas(const std::vector<Card>& cards, const std::vector<Caches>& caches) {
    std::map<std::string, std::pair<std::size_t, std::set<int>>> machines;  // their ranks, and the CPUs of those
    for (const Card& card : cards) {
        ++machines[card.machine].first;
        machines[card.machine].second.insert(card.cpus.begin(), card.cpus.end());
    }
    for (const auto& [name, machine] : machines) crowded_[name] = machine.first > machine.second.size();

    std::map<int, int> seats_given;
    for (const Card& card : cards) {
        Whereabouts& rank = first_ranks_.emplace_back(locate(card));
        rank.caches = caches.at(first_ranks_.size() - 1);
        if (card.has_gpu) rank.seat = seats_given[rank.machine]++;
    }
}

Whereabouts Atlas::locate_replacement(const Card& card) {
    Whereabouts rank = locate(card);
    rank.caches = first_ranks_.at(card.place).caches;
    if (card.has_gpu) rank.seat = std::max(first_ranks_.at(card.place).seat, 0);
    return rank;
}

Whereabouts Atlas::locate(const Card& card) {
    return {.host = hosts_.try_emplace(card.host, static_cast<int>(hosts_.size())).first->second,
            .crowded = crowded_[card.machine],
            .machine = networks_.try_emplace(card.network, static_cast<int>(networks_.size())).first->second};
}

}  // namespace tutti::detail
