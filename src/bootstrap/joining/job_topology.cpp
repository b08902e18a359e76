#include "bootstrap/joining/job_topology.hpp"

#include <algorithm>
#include <set>

namespace tutti::detail {

JobTopology::JobTopology(const std::vector<PeerInfo>& infos, const std::vector<Caches>& caches) {
    struct Machine {
        std::set<int> cpus;
        std::vector<CoreClaim> claims;  // of its ranks
        std::vector<int> threads;       // of those
        std::size_t ranks_located = 0;
    };
    std::map<int, Machine> machines;
    for (const PeerInfo& info : infos) {
        machines[info.location.machine].cpus.insert(info.cpus.begin(), info.cpus.end());
        machines[info.location.machine].claims.push_back(info.claim);
    }
    for (auto& [first, machine] : machines) {
        oversubscribed_[first] = machine.claims.size() > machine.cpus.size();
        machine.threads = share_cores(machine.claims);
    }

    std::map<int, int> gpu_ranks_given;
    for (const PeerInfo& info : infos) {
        Locality& rank = first_ranks_.emplace_back(locate(info));
        rank.caches = caches.at(first_ranks_.size() - 1);
        Machine& machine = machines[info.location.machine];
        rank.threads = machine.threads[machine.ranks_located++];
        if (info.has_gpu) rank.gpu_rank = gpu_ranks_given[rank.machine]++;
    }
}

Locality JobTopology::add_replacement(const PeerInfo& info) {
    Locality rank = locate(info);
    rank.caches = first_ranks_.at(info.place).caches;
    rank.threads = first_ranks_.at(info.place).threads;
    if (info.has_gpu) rank.gpu_rank = std::max(first_ranks_.at(info.place).gpu_rank, 0);
    return rank;
}

Locality JobTopology::locate(const PeerInfo& info) {
    return {.host = hosts_.try_emplace(info.location.host, static_cast<int>(hosts_.size())).first->second,
            .oversubscribed = oversubscribed_[info.location.machine],
            .machine = networks_.try_emplace(info.location.network, static_cast<int>(networks_.size())).first->second};
}

}  // namespace tutti::detail
