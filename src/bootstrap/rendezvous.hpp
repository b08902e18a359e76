#pragma once

#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "control/connection.hpp"

namespace tutti::detail {

/// Where the job's coordinator is, and its key. Unless `tutti run` holds it, this starts it in rank 0, where it stays
/// for as long as later calls have the same placement. Throws `Error`.
ContactInfo find_coordinator(const Placement& placement, const Settings& settings);

/// Tells later calls that the last one's coordinator has let all ranks in. Call it before the start-up's last round.
void note_coordinator_reached() noexcept;

}  // namespace tutti::detail
