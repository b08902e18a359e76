#include "bootstrap/joining/cache_probe.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "bootstrap/hardware.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

namespace {

// Hypervisors and firmware report sizes that no processor has.
constexpr Caches least_caches{.own = std::size_t{128} << 10, .share = std::size_t{256} << 10};
constexpr Caches most_caches{.own = std::size_t{4} << 20, .share = std::size_t{256} << 20};

/// The caches above one hardware thread. A size of zero means that there is none.
struct CachesAbove {
    std::size_t own = 0;
    std::size_t last = 0;
    std::uint64_t last_identity = 0;
};

/// By processor. Empty if the machine does not tell.
using MachineCaches = std::map<int, CachesAbove>;

CachesAbove caches_above(const hwloc_obj* thread) {
    CachesAbove found;
    const hwloc_obj* core = thread;
    for (const hwloc_obj* above = thread->parent; above != nullptr; above = above->parent) {
        if (above->type == HWLOC_OBJ_CORE) core = above;
        if (hwloc_obj_type_is_dcache(above->type) == 0 || above->attr->cache.size == 0) continue;
        found.last = above->attr->cache.size;
        found.last_identity = above->gp_index;
        // A virtual machine may show each core a third level of its own, which is in truth the host's.
        if (above->attr->cache.depth <= 2 && hwloc_bitmap_isequal(above->cpuset, core->cpuset) != 0)
            found.own = above->attr->cache.size;
    }
    return found;
}

MachineCaches read_machine_caches(EnvironmentUse use) {
    // The other ranks may be in other control groups, with processors that this one is not allowed.
    const Hardware hardware = load_hardware({HWLOC_OBJ_CORE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE},
                                            HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED, use);
    MachineCaches caches;
    if (!hardware) return caches;
    for (hwloc_obj_t thread = hwloc_get_obj_by_type(hardware.get(), HWLOC_OBJ_PU, 0); thread != nullptr;
         thread = thread->next_cousin) {
        caches[static_cast<int>(thread->os_index)] = caches_above(thread);
    }
    return caches;
}

std::size_t least_of(const std::vector<std::size_t>& sizes, std::size_t Caches::* which) {
    if (sizes.empty()) return Caches{}.*which;
    return std::clamp(std::ranges::min(sizes), least_caches.*which, most_caches.*which);
}

std::vector<Caches> share_caches(MachineCaches above, std::span<const std::vector<int>> processors) {
    // A rank that may run under several last-level caches counts under each in proportion.
    std::map<std::uint64_t, double> sharers;
    for (const std::vector<int>& allowed : processors) {
        for (const int processor : allowed)
            sharers[above[processor].last_identity] += 1.0 / static_cast<double>(allowed.size());
    }

    std::vector<Caches> caches;
    for (const std::vector<int>& allowed : processors) {
        std::vector<std::size_t> owns;
        std::vector<std::size_t> shares;
        for (const int processor : allowed) {
            const auto [own, last, last_identity] = above[processor];
            if (own != 0) owns.push_back(own);
            if (last == 0) continue;
            constexpr double rounding_error = 1e-6;
            const auto ranks = static_cast<std::size_t>(std::ceil(sharers[last_identity] - rounding_error));
            shares.push_back(last / ranks);
        }
        caches.push_back({least_of(owns, &Caches::own), least_of(shares, &Caches::share)});
    }
    return caches;
}

}  // namespace

std::vector<Caches> find_caches(std::span<const std::vector<int>> processors) {
    return share_caches(read_machine_caches(EnvironmentUse::may_change), processors);
}

std::string probe_machine(std::span<const PeerInfo> infos, int rank, EnvironmentUse use) {
    if (infos[rank].location.machine != rank) return {};
    std::vector<std::vector<int>> processors;
    for (const PeerInfo& info : infos) {
        if (info.location.machine == rank) processors.push_back(info.cpus);
    }
    static const MachineCaches caches = read_machine_caches(use);
    return serialize(share_caches(caches, processors));
}

std::vector<Caches> probed_caches(std::span<const PeerInfo> infos, std::span<const std::string> offers) {
    std::map<int, std::deque<Caches>> probes;  // by machine, for its ranks that are yet to come
    std::vector<Caches> caches;
    for (std::size_t rank = 0; rank < infos.size(); ++rank) {
        const auto [entry, is_first] = probes.try_emplace(infos[rank].location.machine);
        if (is_first) entry->second = deserialize<std::deque<Caches>>(offers[rank]);
        caches.push_back(entry->second.at(0));
        entry->second.pop_front();
    }
    return caches;
}

}  // namespace tutti::detail
