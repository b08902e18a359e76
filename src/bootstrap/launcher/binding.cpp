#include "bootstrap/launcher/binding.hpp"

#include "bootstrap/hardware.hpp"

namespace tutti::detail {

std::vector<std::vector<unsigned>> share_processors(int ranks) {
    if (ranks == 1) return {};
    const Hardware topology =
        load_hardware({HWLOC_OBJ_PACKAGE, HWLOC_OBJ_CORE},
                      HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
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
