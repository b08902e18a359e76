#include "bootstrap/joining/interface_selection.hpp"

#include <tutti/error.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "control/network.hpp"

namespace tutti::detail {

namespace {

/// The interface that leads to the coordinator. On the coordinator's own host, the one that leads to another rank.
std::string routed_interface(std::span<const PeerInfo> infos, const PeerInfo& own) {
    std::optional<Endpoint> source = Endpoint::from_number(own.address);
    for (const PeerInfo& other : infos) {
        if (source) break;
        if (other.location.network == own.location.network) continue;
        if (const auto target = Endpoint::from_number(other.address)) source = source_for(*target);
    }
    // Where all ranks came through tunnels there is no route to go by.
    if (const std::vector<Endpoint> outward = outward_addresses(); !source && !outward.empty())
        source = outward.front();
    if (const auto interface = source ? interface_with(*source) : std::nullopt) return interface->name;
    throw Error(Errc::system, "no network interface leads to the other hosts: name one in TUTTI_INTERFACE");
}

}  // namespace

std::string outward_address_of(int socket) {
    const Endpoint near = Endpoint::local_end(socket);
    const std::optional<Endpoint> far = Endpoint::remote_end(socket);
    return !far || near.is_loopback() || far->host() == near.host() ? "" : near.host();
}

void require_interfaces(const Settings& settings) {
    for (const std::string& name : settings.interfaces) {
        if (!is_rdma_port(name)) find_interface(name);
    }
}

// Only `select_interfaces` names several, and it puts the one interface last.
std::string without_rdma_ports(const std::string& devices) { return devices.substr(devices.rfind(',') + 1); }

std::vector<InterfaceSelection> select_interfaces(const Settings& settings, std::span<const PeerInfo> infos, int rank) {
    const auto all_share = [&](auto field) {
        return std::ranges::all_of(
            infos, [&](const PeerInfo& info) { return info.location.*field == infos[0].location.*field; });
    };
    if (all_share(&Location::host)) return {};

    std::vector<std::string> devices = settings.interfaces;
    if (devices.empty() && all_share(&Location::network)) devices = {"lo"};
    if (devices.empty()) {
        std::vector<std::string> choices = rdma_ports();  // UCX prefers them where they reach
        choices.push_back(routed_interface(infos, infos[rank]));
        devices = {fmt::format("{}", fmt::join(choices, ","))};
    }
    // Both ends must use one family, and a host that came over IPv6 may have nothing else.
    const bool prefers_ipv6 =
        std::ranges::any_of(infos, [](const PeerInfo& info) { return info.address.find(':') != std::string::npos; });
    std::vector<InterfaceSelection> selections;
    for (std::string& names : devices) selections.push_back({std::move(names), settings.ports, prefers_ipv6});
    return selections;
}

}  // namespace tutti::detail
