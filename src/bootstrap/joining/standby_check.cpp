#include "bootstrap/joining/standby_check.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "control/socket.hpp"
#include "control/succession/standby_address.hpp"

namespace tutti::detail {

void require_reachable_standbys(std::span<const PeerInfo> infos, int rank, const Endpoint& coordinator,
                                std::chrono::milliseconds startup_timeout) {
    if (infos[rank].location.network != rank) return;
    std::map<int, int> last_ranks;  // by network
    for (int other = 0; other < std::ssize(infos); ++other) last_ranks[infos[other].location.network] = other;
    const int tried = std::prev(rank == 0 ? last_ranks.end() : last_ranks.find(rank))->second;
    if (last_ranks.size() == 1 || infos[tried].standby.empty()) return;

    const Endpoint endpoint = find_standby(infos[tried].standby, coordinator);
    const Address address{endpoint.host(), endpoint.port()};
    try {
        connect_to(address, std::min<std::chrono::milliseconds>(startup_timeout / 2, std::chrono::seconds(20)));
    } catch (const Error& error) {
        throw Error(error.code(),
                    fmt::format("the job cannot start: rank {} cannot reach the standby of rank {} at {} ({}). Unless "
                                "that rank has ended, open TUTTI_PORTS in the firewall, or set TUTTI_INTERFACE",
                                rank, tried, address.text(), error.what()),
                    {tried});
    }
}

}  // namespace tutti::detail
