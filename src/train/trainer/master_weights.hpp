// Keeps a 16-bit parameter and its master weights in step. Both functions do nothing for a parameter without them.
#pragma once

#include "train/trainer/parameter_entry.hpp"

namespace tutti::train::detail {

/// Rounds the master weights into this member's share of the parameter.
void round_master_weights(const ParameterEntry& entry);

/// Where the parameter is not the rounding of its master weight, the program or a checkpoint has set it. The master
/// weight then takes its value. On a device this copies both to the host.
void adopt_changed_weights(const ParameterEntry& entry);

}  // namespace tutti::train::detail
