#pragma once

#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/ports.hpp"
#include "control/network.hpp"

namespace tutti::detail {

/// The sockets at which a coordinator listens. Making one throws `Error` if it cannot.
struct SocketListener {
    /// Listens for ranks that were told `address`. `at(Address::random())` opens no network port.
    ///
    /// An IP address or "localhost" is listened at alone. Any other name may mean something else to each host, so it
    /// stands for all of this host's addresses, or for those of the setting `interface` and what the name means here.
    static SocketListener at(const Address& address, const std::vector<std::string>& interfaces = {});

    /// Listens at the first of `candidates` that is free. They differ only in their ports, and ranks try them all.
    static SocketListener at_one_of(const std::vector<Address>& candidates,
                                    const std::vector<std::string>& interfaces = {});

    /// Listens at the first free one of `ports`, at one IP address.
    static SocketListener at_any_port(const Endpoint& host, Ports ports);

    /// Listens at the first free one of `ports`, on the setting `interface` or else everywhere.
    static SocketListener on_network(Ports ports, const std::vector<std::string>& interfaces = {});

    /// For TUTTI_COORDINATOR. From `on_network` it lists addresses that other hosts may know this one by.
    std::string address;
    std::uint16_t port = 0;
    std::vector<Descriptor> sockets;
    std::string job{};  ///< What it tells those who connect, as in `ContactInfo`.
};

}  // namespace tutti::detail
