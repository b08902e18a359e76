#include "bootstrap/hardware.hpp"

#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::detail {

namespace {

/// hwloc's plug-ins find only devices, and take longer to load than all the rest. They and its messages can be turned
/// off only through the environment. `setenv` may free what another thread of the program is reading, so a longer copy
/// of the list stands in, and is kept. What the user has set comes first in it, and so wins.
class QuietEnvironment {
public:
    QuietEnvironment() {
        static std::string no_plugins = "HWLOC_PLUGINS_PATH=";
        static std::string no_messages = "HWLOC_HIDE_ERRORS=2";
        static std::vector<char*> copy;
        copy.clear();
        for (char** entry = original_; entry != nullptr && *entry != nullptr; ++entry) copy.push_back(*entry);
        copy.insert(copy.end(), {no_plugins.data(), no_messages.data(), nullptr});
        environ = copy.data();
    }
    QuietEnvironment(const QuietEnvironment&) = delete;
    ~QuietEnvironment() { environ = original_; }

private:
    char** original_ = environ;
};

}  // namespace

Hardware load_hardware(std::initializer_list<hwloc_obj_type_t> types, unsigned long flags, EnvironmentUse use) {
    std::optional<QuietEnvironment> quiet;
    if (use == EnvironmentUse::may_change) quiet.emplace();
    hwloc_topology_t topology = nullptr;
    Hardware hardware(hwloc_topology_init(&topology) == 0 ? topology : nullptr, hwloc_topology_destroy);
    if (!hardware) return hardware;
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    for (const auto type : types) hwloc_topology_set_type_filter(topology, type, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x20800
    flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    hwloc_topology_set_flags(topology, flags | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(topology) != 0) hardware.reset();
    return hardware;
}

}  // namespace tutti::detail
