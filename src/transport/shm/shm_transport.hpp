// Frames between the ranks of one host, through a ring buffer for each ordered pair.
//
// The host's first rank makes the memory and passes it to the others through their wake-up sockets. It has no name, so
// it vanishes with its last user, and the pages of ring buffers that nobody uses are never allocated.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/helpers.hpp"
#include "transport/shm/wakeup_socket.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

struct Neighbour {
    int rank = 0;
    std::string wakeup_socket;
};

/// The world ranks that are kept for replacements. Each has a place in every host's memory.
struct SpareRanks {
    int first = 0;
    int count = 0;
};

/// What the ring buffers are fitted to. All ranks of a host give the same `own_cache` and `has_staging`.
struct RingSizing {
    std::size_t own_cache = std::size_t{512} << 10;  ///< The bytes that a core has to itself.
    bool is_oversubscribed = false;
    bool has_staging = false;  ///< Each rank has a `StagingArea`.
};

/// What a rank's transport knows of the rank's cores.
struct OwnCores {
    Helpers* helpers = nullptr;  ///< They outlive the transport.
    std::vector<int> numa_nodes{};
};

class ShmTransport : public Transport {
public:
    /// Adds a replacement that has come to this host.
    virtual void add_peer(const Neighbour& newcomer) = 0;

    /// Passes the host's memory to a replacement that was added. Other neighbours may do so too.
    virtual void share_memory(int newcomer) = 0;
};

Descriptor make_host_memory(std::size_t neighbour_count, SpareRanks spare = {}, RingSizing sizing = {});

/// `neighbours` are the ranks with which the host started, in the same order on all. `rank` is one, or a spare one.
std::unique_ptr<ShmTransport> make_shm_transport(int rank, const std::vector<Neighbour>& neighbours,
                                                 WakeupSocket wakeup_socket, const Descriptor& memory,
                                                 SpareRanks spare = {}, RingSizing sizing = {},
                                                 const OwnCores& cores = {});

/// Frames from a rank to itself, through a ring buffer in its own memory. It has no descriptor, and needs none.
std::unique_ptr<Transport> make_loopback_transport();

}  // namespace tutti::detail
