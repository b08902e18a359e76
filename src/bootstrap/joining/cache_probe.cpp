#include "bootstrap/joining/cache_probe.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "bootstrap/caches.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

std::string probe_machine(std::span<const PeerInfo> infos, int rank) {
    if (rank >= std::ssize(infos)) return {};
    const std::string& machine = infos[rank].machine;
    if (std::ranges::find(infos, machine, &PeerInfo::machine) - infos.begin() != rank) return {};
    std::vector<std::vector<int>> processors;
    for (const PeerInfo& info : infos) {
        if (info.machine == machine) processors.push_back(info.cpus);
    }
    return serialize(find_caches(processors));
}

std::vector<Caches> probed_caches(std::span<const PeerInfo> infos, std::span<const std::string> offers) {
    std::map<std::string, std::deque<Caches>> probes;  // by machine, for its ranks that are yet to come
    std::vector<Caches> caches;
    for (std::size_t rank = 0; rank < infos.size(); ++rank) {
        const auto [entry, is_first] = probes.try_emplace(infos[rank].machine);
        if (is_first) entry->second = deserialize<std::deque<Caches>>(offers[rank]);
        caches.push_back(entry->second.at(0));
        entry->second.pop_front();
    }
    return caches;
}

}  // namespace tutti::detail
