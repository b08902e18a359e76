// Frames between the ranks of one host, through a ring for each ordered pair.
//
// The host's first rank makes the memory and hands it to the others through their doorbells. It has no name, so it
// vanishes with its last user, and the pages of rings that nobody uses are never allocated.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "transport/shm/doorbell.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

struct Neighbour {
    int rank = 0;
    std::string doorbell;
};

Descriptor make_host_memory(std::size_t neighbour_count);

/// `neighbours` are the host's ranks, `rank` among them, in the same order on all.
std::unique_ptr<Transport> make_shm_transport(int rank, const std::vector<Neighbour>& neighbours, Doorbell doorbell,
                                              const Descriptor& memory);

}  // namespace tutti::detail
