#include "bootstrap/joining/cache_probe.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/text.hpp"
#include "bootstrap/caches.hpp"

namespace tutti::detail {

std::string probe_machine(std::span<const PeerInfo> infos, int rank) {
    if (rank >= std::ssize(infos)) return {};
    const std::string& machine = infos[rank].machine;
    if (std::ranges::find(infos, machine, &PeerInfo::machine) - infos.begin() != rank) return {};
    std::vector<std::vector<int>> processors;
    for (const PeerInfo& info : infos) {
        if (info.machine == machine) processors.push_back(info.cpus);
    }
    std::string offer;
    for (const Caches& caches : find_caches(processors)) offer += fmt::format("{} {} ", caches.own, caches.share);
    return offer;
}

std::vector<Caches> probed_caches(std::span<const PeerInfo> infos, std::span<const std::string> offers) {
    std::map<std::string, std::istringstream> probes;  // by machine
    std::vector<Caches> caches(infos.size());
    for (std::size_t rank = 0; rank < infos.size(); ++rank) {
        const auto [probe, is_first] = probes.try_emplace(infos[rank].machine, offers[rank]);
        if (is_first) probe->second.imbue(std::locale::classic());
        probe->second >> caches[rank].own >> caches[rank].share;
    }
    return caches;
}

}  // namespace tutti::detail
