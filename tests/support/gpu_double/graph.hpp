// Graphs: work that is recorded while its stream is captured, and queued at each launch.
#pragma once

#include "state.hpp"

namespace tutti::gpu_double {

/// Queues its work on the stream. It is called without the lock.
using Node = std::function<void(cudaStream_t)>;

struct Graph {
    cudaGraph_t handle = nullptr;
    std::uint64_t id = 0;
    std::vector<Node> nodes{};
};

/// Both are called without the lock.
bool is_captured(cudaStream_t stream);
void capture(cudaStream_t stream, std::function<void(cudaStream_t)> node);

}  // namespace tutti::gpu_double
