#include "control/succession/standby_address.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

// A rank on the first coordinator's host cannot know by which of its addresses each other rank reaches that host.
constexpr const char* coordinators_host = "coordinator";

bool is_loopback_name(const Address& address) {
    const std::optional<Endpoint> number = Endpoint::from_number(address.host);
    return address.host == "localhost" || (number && number->is_loopback());
}

}  // namespace

SocketListener open_standby(const Connection& connection, Ports ports, const std::vector<std::string>& interfaces) {
    const Endpoint near = Endpoint::local_end(connection.descriptor());
    if (near.family() == AF_UNIX) return SocketListener::at(Address::random());

    const std::vector<Address> given = Address::parse_list(connection.contact().address, "");
    if (std::ranges::all_of(given, is_loopback_name)) return SocketListener::at_any_port(near, ports);
    if (const std::optional<Interface> interface = first_ip_interface(interfaces)) {
        const auto alike = std::ranges::find(interface->addresses, near.family(), &Endpoint::family);
        return SocketListener::at_any_port(alike != interface->addresses.end() ? *alike : interface->addresses.front(),
                                           ports);
    }
    const bool is_beside_coordinator = near.is_loopback() || near.host() == connection.peer().host();
    const auto is_own_address = [&](const Address& address) {
        const std::optional<Endpoint> number = Endpoint::from_number(address.host);
        return number && number->host() == near.host();
    };
    if (!is_beside_coordinator || std::ranges::all_of(given, is_own_address))
        return SocketListener::at_any_port(near, ports);
    SocketListener listener = SocketListener::on_network(ports);
    listener.address = Address{coordinators_host, listener.port}.text();
    return listener;
}

Endpoint find_standby(const std::string& address, const Endpoint& coordinator) {
    const Address standby = Address::parse(address, "the address of a standby");
    return standby.host == coordinators_host ? coordinator.with_port(standby.port) : Endpoint::resolve(standby).front();
}

}  // namespace tutti::detail
