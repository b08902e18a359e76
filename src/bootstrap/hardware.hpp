#pragma once

#include <hwloc.h>

#include <initializer_list>
#include <memory>

namespace tutti::detail {

using Hardware = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// What hwloc knows of this machine's hardware threads and of the objects of `types`, or null. It loads no plug-in,
/// prints nothing, and leaves the thread's binding and the environment as they were. One thread calls it at a time.
Hardware load_hardware(std::initializer_list<hwloc_obj_type_t> types, unsigned long flags);

}  // namespace tutti::detail
