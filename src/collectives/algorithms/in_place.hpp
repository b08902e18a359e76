#pragma once

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// Makes a schedule right for an input that is the output. Steps that could find their input overwritten read a copy of
/// it instead, which a new first round makes. A schedule without such steps stays as it is.
void protect_input(Schedule& schedule);

}  // namespace tutti::detail
