#pragma once

#include <memory>
#include <vector>

#include "bootstrap/connection.hpp"
#include "bootstrap/environment.hpp"
#include "collectives/membership.hpp"
#include "transport/transport.hpp"
#include "transport/ucx/ucx_transport.hpp"

namespace tutti::detail {

/// What every rank knows about every rank.
struct Whereabouts {
    int host = 0;          ///< Hosts are numbered in the order of their lowest ranks.
    bool crowded = false;  ///< Its machine has more of the job's ranks than cores for them.
};

/// A rank's connections to its job.
struct Joined {
    int rank = 0;
    std::vector<Whereabouts> ranks;
    std::unique_ptr<Connection> coordinator;  ///< Null without a launcher.
    std::unique_ptr<Transport> loopback;
    std::unique_ptr<Transport> shm;     ///< Null if this rank is alone on its host.
    std::unique_ptr<UcxTransport> ucx;  ///< Null if the job has one host.
    std::vector<Message> news;          ///< What the coordinator said meanwhile.

    Transport* transport_to(int peer) const noexcept {
        if (peer == rank) return loopback.get();
        return ranks[peer].host == ranks[rank].host ? shm.get() : ucx.get();
    }

    /// This rank's view of the set of `members`, which are world ranks.
    Membership membership(std::vector<int> members, const Settings& settings) const;
};

/// Meets the other ranks, and sets up the transports. Throws `Error`.
Joined join(const Settings& settings, const Placement& placement);

}  // namespace tutti::detail
