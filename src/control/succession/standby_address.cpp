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

    const Endpoint far = Endpoint::remote_end(connection.descriptor()).value_or(near);
    const bool is_beside_coordinator = near.is_loopback() || near.host() == far.host();
    if (!is_beside_coordinator ||
        std::ranges::all_of(Address::parse_list(connection.contact().address, ""), is_loopback_name))
        return SocketListener::at_any_port(near, ports);
    if (const std::optional<Interface> interface = first_ip_interface(interfaces))
        return SocketListener::at_any_port(interface->addresses.front(), ports);
    SocketListener listener = SocketListener::on_network(ports);
    listener.address = Address{coordinators_host, listener.port}.text();
    return listener;
}

Endpoint find_standby(const std::string& address, const Endpoint& coordinator) {
    const Address standby = Address::parse(address, "the address of a standby");
    return standby.host == coordinators_host ? coordinator.with_port(standby.port) : Endpoint::resolve(standby).front();
}

}  // namespace tutti::detail
