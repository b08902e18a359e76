// NCCL's groups, which each thread has to itself. A call outside a group is a group of one.
#pragma once

#include "kernel.hpp"

namespace tutti::gpu_double {

struct Group {
    std::vector<Operation> operations;
    std::vector<CommunicatorPointer> pending;  ///< Being started or finalized.
    std::vector<CommunicatorPointer> aborted;
    std::vector<CommunicatorPointer> destroyed;
    ncclResult_t error = ncclSuccess;
};

/// Where this thread's current call leaves what it wants done.
Group& current_group();

/// Ends such a call. Outside a group, it carries out what was left.
ncclResult_t submit(Lock& lock, ncclResult_t result = ncclSuccess);

bool in_group();

}  // namespace tutti::gpu_double
