#include "bootstrap/launcher/binding.hpp"

#include <hwloc.h>

#include <cstdlib>
#include <memory>

namespace tutti::detail {

namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// hwloc's plug-ins find only devices, take far longer to load than a small job takes to run, and can be turned off
/// only through the environment. The ranks must not inherit that.
Topology make_topology_without_plugins() {
    constexpr const char* variable = "HWLOC_PLUGINS_PATH";
    const bool chosen_by_user = std::getenv(variable) != nullptr;
    if (!chosen_by_user) ::setenv(variable, "", 0);
    hwloc_topology_t topology = nullptr;
    const bool made = hwloc_topology_init(&topology) == 0;
    if (!chosen_by_user) ::unsetenv(variable);
    return {made ? topology : nullptr, hwloc_topology_destroy};
}

/// The packages, cores and hardware threads within this process's affinity mask.
Topology discover() {
    Topology topology = make_topology_without_plugins();
    if (!topology) return topology;
    hwloc_topology_set_all_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
    for (const auto type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_CORE}) {
        hwloc_topology_set_type_filter(topology.get(), type, HWLOC_TYPE_FILTER_KEEP_ALL);
    }
    hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                                 HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING |
                                                 HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(topology.get()) != 0) topology.reset();
    return topology;
}

}  // namespace

std::vector<std::vector<unsigned>> share_processors(int ranks) {
    if (ranks == 1) return {};
    const Topology topology = discover();
    if (!topology) return {};

    for (const auto type : {HWLOC_OBJ_CORE, HWLOC_OBJ_PU}) {
        const int count = hwloc_get_nbobjs_by_type(topology.get(), type);
        if (count < ranks) continue;
        std::vector<std::vector<unsigned>> shares(ranks);
        for (int index = 0; index < count; ++index) {
            const hwloc_const_cpuset_t set = hwloc_get_obj_by_type(topology.get(), type, index)->cpuset;
            for (int bit = hwloc_bitmap_first(set); bit >= 0; bit = hwloc_bitmap_next(set, bit)) {
                shares[index * ranks / count].push_back(bit);
            }
        }
        return shares;
    }
    return {};
}

}  // namespace tutti::detail
