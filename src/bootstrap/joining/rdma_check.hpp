#pragma once

#include <span>
#include <vector>

#include "bootstrap/joining/bootstrap_client.hpp"
#include "bootstrap/joining/peer_info.hpp"
#include "transport/ucx/ucx_transport.hpp"

namespace tutti::detail {

/// A round of start-up. An RDMA port can be up and pass nothing, which UCX does not notice. So each rank pings a rank
/// of the next host over `rail`. Returns the ranks that got no answer, which are the same on all.
///
/// `infos` are those of the ranks with which the job started. A replacement only learns what they found.
std::vector<int> find_unanswered_ranks(Transport& rail, std::span<const PeerInfo> infos, int rank,
                                       BootstrapClient& client);

void warn_of_dead_rdma(std::span<const int> unanswered, bool uses_tcp_instead);

}  // namespace tutti::detail
