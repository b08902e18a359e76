#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/helpers.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "bootstrap/joining/job_topology.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"
#include "control/coordinator_client.hpp"
#include "trace/clock.hpp"
#include "transport/shm/shm_transport.hpp"
#include "transport/ucx/ucx_transport.hpp"

namespace tutti::detail {

/// A rank's connections to its job.
struct Joined {
    int rank = 0;
    Reconfigured world;           ///< The first set.
    std::vector<Locality> ranks;  ///< It has a place for every spare rank from the start, so none ever moves.
    JobTopology topology;
    Location location;   ///< This rank's.
    TuningTable tuning;  ///< Rank 0's.
    TraceSession trace;
    CoordinatorLease own_coordinator;  ///< In rank 0 of a job from code.
    ControlSetup control;
    std::unique_ptr<Helpers> helpers;  ///< Null if this rank has one thread.
    std::unique_ptr<Transport> loopback;
    std::unique_ptr<ShmTransport> shm;                 ///< Null if this rank stays alone on its host.
    std::vector<std::unique_ptr<UcxTransport>> rails;  ///< One for each interface, or none if the job has one host.
    std::vector<std::string> rail_devices;             ///< The interfaces that each may use, with commas between them.
    std::vector<std::size_t> address_rounds;           ///< The round of start-up in which each got its addresses.
    std::string encryption_reason;                     ///< Why data between hosts is encrypted, or empty if it is not.
    std::string gpu_unavailable_reason;                ///< Why this rank may not pass device buffers, or empty.
    std::size_t connection_descriptors = 0;            ///< The most that connections to other hosts take.

    /// Null once the transports are closed. Only rail 0 reaches the ranks of this host.
    Transport* transport_to(int peer, std::size_t rail = 0) const noexcept {
        if (ranks[peer].host < 0) return nullptr;
        if (ranks[peer].host != ranks[rank].host) return rail < rails.size() ? rails[rail].get() : nullptr;
        if (rail > 0) return nullptr;
        return peer == rank ? loopback.get() : shm.get();
    }

    /// Makes the transports reach the replacements among the members of a new set. Returns those that they did not yet.
    std::vector<int> add_replacements(const Reconfigured& admission);
};

/// Meets the other ranks, and sets up the transports. Throws `Error`.
Joined join(const Settings& settings, const Placement& placement);

}  // namespace tutti::detail
