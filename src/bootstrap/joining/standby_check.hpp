#pragma once

#include <chrono>
#include <span>

#include "bootstrap/joining/peer_info.hpp"
#include "control/network.hpp"

namespace tutti::detail {

/// Throws `Error` if a firewall or a wrong address hides a standby from another host. The ranks would later take a
/// refusal for that rank's end, and each host might go on alone. The first rank of each host tries one standby of the
/// host before it.
void require_reachable_standbys(std::span<const PeerInfo> infos, int rank, const Endpoint& coordinator,
                                std::chrono::milliseconds startup_timeout);

}  // namespace tutti::detail
