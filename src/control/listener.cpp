#include "control/listener.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/text.hpp"
#include "control/network.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

namespace {

/// The one address that stands for all, of IPv4 too.
Endpoint wildcard_endpoint() {
    const bool has_ipv6 = static_cast<bool>(Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    return *Endpoint::from_number(has_ipv6 ? "::" : "0.0.0.0");
}

/// The addresses of this host that `address` means here.
std::vector<Endpoint> own_addresses_of(const Address& address) {
    try {
        std::vector<Endpoint> addresses = Endpoint::resolve(address);
        std::erase_if(addresses,
                      [](const Endpoint& endpoint) { return !endpoint.is_loopback() && !interface_with(endpoint); });
        return addresses;
    } catch (const Error&) {
        return {};  // a pod's name is not known before the pod is ready
    }
}

std::vector<Endpoint> endpoints_for(const Address& address, const std::vector<std::string>& interfaces) {
    if (const auto number = Endpoint::from_number(address.host)) return {*number};
    if (address.host == "localhost") return Endpoint::resolve(address);
    const std::optional<Interface> interface = first_ip_interface(interfaces);
    if (!interface) return {wildcard_endpoint()};
    std::vector<Endpoint> endpoints = own_addresses_of(address);
    std::ranges::copy(interface->addresses, std::back_inserter(endpoints));
    return endpoints;
}

/// Listens at one port of all the `endpoints` that this host has. Returns the cause of a failure, or 0.
int listen_at_all(SocketListener& listener, std::span<const Endpoint> endpoints, std::uint16_t port) {
    listener.port = port;
    listener.sockets.clear();
    for (auto endpoint = endpoints.begin(); endpoint != endpoints.end(); ++endpoint) {
        if (std::ranges::find(endpoints.begin(), endpoint, endpoint->host(), &Endpoint::host) != endpoint) continue;
        if (Descriptor socket = listen_at(endpoint->with_port(listener.port))) {
            listener.port = Endpoint::local_end(socket.get()).port();
            listener.sockets.push_back(std::move(socket));
        } else if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT) {
            return errno;
        }
    }
    return listener.sockets.empty() ? EADDRNOTAVAIL : 0;
}

SocketListener listen_at_first_free(std::span<const Endpoint> endpoints, Ports ports) {
    SocketListener listener;
    for (std::uint16_t port = ports.first; const int cause = listen_at_all(listener, endpoints, port); ++port) {
        if (port < ports.last) continue;
        throw Error(Errc::system, fmt::format("the coordinator, or its standby, cannot listen at any port from {} to "
                                              "{} ({}): widen TUTTI_PORTS",
                                              ports.first, ports.last, std::generic_category().message(cause)));
    }
    return listener;
}

[[noreturn]] void throw_unavailable(const Address& address, int cause) {
    const char* const advice = cause == EADDRNOTAVAIL
                                   ? "rank 0 must run on the host that has this address; behind NAT, give that host "
                                     "0.0.0.0 in its place"
                                   : "give the job another address, in TUTTI_COORDINATOR";
    throw Error(Errc::system, fmt::format("the coordinator cannot listen at {} ({}): {}", address.text(),
                                          std::generic_category().message(cause), advice));
}

}  // namespace

SocketListener SocketListener::at(const Address& address, const std::vector<std::string>& interfaces) {
    if (!address.is_unix()) return at_one_of({address}, interfaces);
    SocketListener listener{.address = address.text(), .sockets = {}};
    if (!listener.sockets.emplace_back(listen_at(Endpoint::resolve(address).front())))
        throw_unavailable(address, errno);
    return listener;
}

SocketListener SocketListener::at_one_of(const std::vector<Address>& candidates,
                                         const std::vector<std::string>& interfaces) {
    const std::vector<Endpoint> endpoints = endpoints_for(candidates.front(), interfaces);
    SocketListener listener;
    int cause = 0;
    for (const Address& address : candidates) {
        listener.address = address.text();
        cause = listen_at_all(listener, endpoints, address.port);
        if (cause == 0) return listener;
    }
    throw_unavailable(candidates.back(), cause);
}

SocketListener SocketListener::at_any_port(const Endpoint& host, Ports ports) {
    SocketListener listener = listen_at_first_free({&host, 1}, ports);
    listener.address = Address{host.host(), listener.port}.text();
    return listener;
}

SocketListener SocketListener::on_network(Ports ports, const std::vector<std::string>& interfaces) {
    const std::optional<Interface> interface = first_ip_interface(interfaces);
    const std::vector<Endpoint> endpoints = interface ? interface->addresses : std::vector{wildcard_endpoint()};
    SocketListener listener = listen_at_first_free(endpoints, ports);
    constexpr std::size_t most_alternatives = 8;  // PMI passes on 1,024 bytes
    std::vector<std::string> alternatives;
    for (const Endpoint& endpoint : interface ? endpoints : outward_addresses()) {
        if (alternatives.size() < most_alternatives)
            alternatives.push_back(Address{endpoint.host(), listener.port}.text());
    }
    if (alternatives.empty()) alternatives.push_back(Address{"127.0.0.1", listener.port}.text());
    listener.address = fmt::format("{}", fmt::join(alternatives, ","));
    return listener;
}

}  // namespace tutti::detail
