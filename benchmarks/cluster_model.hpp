#pragma once

#include <cstddef>

#include "collectives/algorithms/algorithms.hpp"

namespace benchmark {

/// Each host has one full-duplex link to a switch that never blocks, and each rank has a core. A message takes its turn
/// on the sender's core, on both hosts' links if it crosses them, and on the receiver's core. Times are in seconds.
struct Cluster {
    double link_bytes_a_second = 0;
    double link_latency = 0;
    double link_message_cost = 1e-6;  ///< To the core at each end.
    double core_bytes_a_second = 10e9;
    double memory_latency = 0.2e-6;
    double memory_message_cost = 0.05e-6;
};

/// Seconds from the start on all ranks until the last has ended, for a collective on `bytes` of float32 that is not in
/// blocks. It follows the executor's plans, with four segments in flight.
double simulate(const Cluster& cluster, const tutti::detail::Topology& topology,
                const tutti::detail::Algorithm& algorithm, std::size_t bytes);

}  // namespace benchmark
