#pragma once

#include <span>

#include "bootstrap/joining/locality.hpp"

namespace tutti::detail {

/// Whether the CPU quota is less than a core for each rank on the machine of `rank`, which are taken to share it.
bool is_throttled(std::span<const Locality> world, int rank);

}  // namespace tutti::detail
