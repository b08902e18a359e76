// What a program that uses the devices' collective library alone would launch for each collective.
#pragma once

#include <vector>

#include "device/device.hpp"

namespace tutti::detail {

struct Trial;

/// One group. It is empty if the library cannot do the call.
using Launches = std::vector<gpu::Launch>;

Launches bare_allreduce(const Trial& trial);
Launches bare_reduce(const Trial& trial);
Launches bare_reduce_scatter(const Trial& trial);
Launches bare_broadcast(const Trial& trial);
Launches bare_allgather(const Trial& trial);
Launches bare_gather(const Trial& trial);
Launches bare_scatter(const Trial& trial);
Launches bare_alltoall(const Trial& trial);
Launches bare_sendrecv(const Trial& trial);

}  // namespace tutti::detail
