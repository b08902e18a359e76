#include "bootstrap/joining/job_topology.hpp"

#include <algorithm>
#include <set>

namespace tutti::detail {

JobTopology::JobTopology(const std::vector<PeerInfo>& infos, const std::vector<Caches>& caches) {
    std::map<int, std::pair<std::size_t, std::set<int>>> machines;  // their ranks, and the CPUs of those
    for (const PeerInfo& info : infos) {
        ++machines[info.location.machine].first;
        machines[info.location.machine].second.insert(info.cpus.begin(), info.cpus.end());
    }
    for (const auto& [first, machine] : machines) oversubscribed_[first] = machine.first > machine.second.size();

    std::map<int, int> gpu_ranks_given;
    for (const PeerInfo& info : infos) {
        Locality& rank = first_ranks_.emplace_back(locate(info));
        rank.caches = caches.at(first_ranks_.size() - 1);
        if (info.has_gpu) rank.gpu_rank = gpu_ranks_given[rank.machine]++;
    }
}

Locality JobTopology::add_replacement(const PeerInfo& info) {
    Locality rank = locate(info);
    rank.caches = first_ranks_.at(info.place).caches;
    if (info.has_gpu) rank.gpu_rank = std::max(first_ranks_.at(info.place).gpu_rank, 0);
    return rank;
}

Locality JobTopology::locate(const PeerInfo& info) {
    return {.host = hosts_.try_emplace(info.location.host, static_cast<int>(hosts_.size())).first->second,
            .oversubscribed = oversubscribed_[info.location.machine],
            .machine = networks_.try_emplace(info.location.network, static_cast<int>(networks_.size())).first->second};
}

}  // namespace tutti::detail
