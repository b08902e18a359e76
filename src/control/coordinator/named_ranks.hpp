#pragma once

#include "control/messages.hpp"

namespace tutti::detail {

/// Whether all the ranks that a message from a rank names exist, in a job that has room for `ranks`.
bool names_only_ranks_below(int ranks, const Message& message);

}  // namespace tutti::detail
