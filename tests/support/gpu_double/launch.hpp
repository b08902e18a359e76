// Puts the operations of a group on their streams.
#pragma once

#include "kernel.hpp"

namespace tutti::gpu_double {

/// Makes one kernel for each communicator, in the order of their first operations.
ncclResult_t launch(Lock& lock, const std::vector<Operation>& operations);

}  // namespace tutti::gpu_double
