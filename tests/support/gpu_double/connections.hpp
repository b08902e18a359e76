// NCCL connects to a peer, or for an algorithm, in the first launch that needs it.
#pragma once

#include "kernel.hpp"

namespace tutti::gpu_double {

/// Tells the partners of each connection that the operations are the first to use. Returns whether there is one.
bool begin_connecting(const std::vector<Operation>& operations);

/// Whether every partner has begun to make the connections that the operations use.
bool are_connected(const std::vector<Operation>& operations);

}  // namespace tutti::gpu_double
