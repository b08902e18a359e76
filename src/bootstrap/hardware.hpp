#pragma once

#include <hwloc.h>

#include <initializer_list>
#include <memory>

#include "bootstrap/environment.hpp"

namespace tutti::detail {

using Hardware = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// What hwloc knows of this machine's hardware threads and of the objects of `types`, or null. It leaves the thread's
/// binding and the environment as they were. If it may change the environment meanwhile, it loads no plug-in and prints
/// nothing. One thread calls it at a time.
Hardware load_hardware(std::initializer_list<hwloc_obj_type_t> types, unsigned long flags,
                       EnvironmentUse use = EnvironmentUse::may_change);

}  // namespace tutti::detail
