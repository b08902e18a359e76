#include "bootstrap/joining/host_probe.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "control/key.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

struct HostOffer {
    /// A fingerprint of the ranks that it reaches. Those include itself, so ranks with the same reach each other.
    std::string reach;
    bool has_shared_memory = true;
};

namespace {

/// Makes a host's memory, and passes it as to a neighbour.
bool try_shared_memory(std::size_t neighbours, SpareRanks spare) try {
    WakeupSocket socket;
    socket.pass_memory(socket.address(), make_host_memory(neighbours, spare));
    if (!socket.take_host_memory()) throw Error(Errc::system, "shared memory that was passed did not arrive");
    return true;
} catch (const Error& error) {
    log_warning(fmt::format("{}; this rank will reach its own host through UCX, which is slower", error.what()));
    return false;
}

/// The boot ids that tell machines apart. One does not if two networks have it and the number of their namespace in
/// common, as they cannot under one kernel.
std::set<std::string> find_unique_boot_ids(std::span<const PeerInfo> infos) {
    std::set<std::string> unique;
    for (const PeerInfo& info : infos) {
        if (!info.boot_id.empty() && info.network_namespace != 0) unique.insert(info.boot_id);
    }
    std::map<std::pair<std::string, std::uint64_t>, int> networks;
    for (const PeerInfo& info : infos) {
        const int network = info.location.network;
        if (networks.try_emplace({info.boot_id, info.network_namespace}, network).first->second != network)
            unique.erase(info.boot_id);
    }
    return unique;
}

/// A replacement whose host has lost all its first ranks reaches none. But it has their address.
const PeerInfo* find_ended_neighbour(std::span<const PeerInfo> infos, const PeerInfo& own) {
    const PeerInfo* found = nullptr;
    for (const PeerInfo& info : infos) {
        if (info.address != own.address || info.boot_id != own.boot_id ||
            info.network_namespace != own.network_namespace)
            continue;
        if (found != nullptr && found->location.network != info.location.network) return nullptr;
        found = &info;
    }
    return found;
}

}  // namespace

std::string HostProbe::offer() const {
    return serialize(HostOffer{fingerprint(serialize(reached)), has_shared_memory});
}

HostProbe probe_host(std::span<const PeerInfo> infos, SpareRanks spare) {
    HostProbe probe;
    const WakeupProbe wakeup_probe;
    for (int rank = 0; rank < std::ssize(infos); ++rank) {
        if (wakeup_probe.reaches(infos[rank].wakeup_socket)) probe.reached.push_back(rank);
    }
    if (probe.reached.size() + spare.count > 1)
        probe.has_shared_memory = try_shared_memory(probe.reached.size(), spare);
    return probe;
}

void locate_ranks(std::span<PeerInfo> infos, std::span<const std::string> offers) {
    const std::string no_reach = fingerprint(serialize(std::vector<int>()));  // of a rank that may connect to nothing
    std::map<std::string, int> networks;
    std::map<std::pair<int, std::string>, int> hosts;
    for (int rank = 0; rank < std::ssize(infos); ++rank) {
        const auto [reach, has_shared_memory] = deserialize<HostOffer>(offers[rank]);
        Location& location = infos[rank].location = {rank, rank, rank, has_shared_memory};
        if (reach != no_reach) location.network = networks.try_emplace(reach, rank).first->second;
        if (has_shared_memory)
            location.host = hosts.try_emplace({location.network, infos[rank].sharing_scope}, rank).first->second;
    }

    const std::set<std::string> unique_boot_ids = find_unique_boot_ids(infos);
    std::map<std::string, int> machines;
    for (PeerInfo& info : infos) {
        const int network = info.location.network;
        const std::string& boot_id = infos[network].boot_id;
        info.location.machine =
            unique_boot_ids.contains(boot_id) ? machines.try_emplace(boot_id, network).first->second : network;
    }
}

Location locate_replacement(std::span<const PeerInfo> infos, int rank, const PeerInfo& own, const HostProbe& probe) {
    Location location{rank, rank, rank, probe.has_shared_memory};
    const PeerInfo* neighbour =
        probe.reached.empty() ? find_ended_neighbour(infos, own) : &infos[probe.reached.front()];
    if (neighbour == nullptr) return location;
    location.machine = neighbour->location.machine;
    location.network = neighbour->location.network;
    const auto partner = std::ranges::find_if(infos, [&](const PeerInfo& info) {
        return info.location.network == location.network && info.location.has_shared_memory &&
               info.sharing_scope == own.sharing_scope;
    });
    if (probe.has_shared_memory && partner != infos.end()) location.host = partner->location.host;
    return location;
}

}  // namespace tutti::detail
