// This host's IP addresses, interfaces and routes.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "control/address.hpp"

namespace tutti::detail {

/// An address as the system calls take it.
class Endpoint {
public:
    /// An IPv4 address that is mapped into IPv6 becomes a plain one.
    Endpoint(const sockaddr* name, socklen_t size) noexcept;

    /// Each way to reach `address`. Throws `Errc::peer_lost` if its name is not known, which it may be later.
    static std::vector<Endpoint> resolve(const Address& address);

    /// Nothing unless `host` is an IP address.
    static std::optional<Endpoint> from_number(const std::string& host);

    static Endpoint local_end(int socket);

    /// Nothing if `socket` is not connected.
    static std::optional<Endpoint> remote_end(int socket);

    int family() const noexcept { return storage_.ss_family; }
    const sockaddr* name() const noexcept { return reinterpret_cast<const sockaddr*>(&storage_); }
    socklen_t size() const noexcept { return size_; }

    /// The IP address as text. Empty for a Unix socket.
    std::string host() const;
    std::uint16_t port() const noexcept;
    Endpoint with_port(std::uint16_t port) const noexcept;
    bool is_loopback() const;

    /// Whether it is an IP address that stays within one site: loopback, link-local, or of RFC 1918 or RFC 4193. That
    /// leaves out 100.64.0.0/10, which a provider shares among its customers.
    bool is_private() const noexcept;

private:
    sockaddr_storage storage_{};
    socklen_t size_;
};

struct Interface {
    std::string name{};
    std::vector<Endpoint> addresses{};      ///< IPv4 first. None is link-local.
    std::vector<std::string> roce_ports{};  ///< The RDMA ports that send from these addresses.
};

/// The interfaces that are up and have an address, without their `roce_ports`.
std::vector<Interface> network_interfaces();

/// The same with them, which takes longer.
std::vector<Interface> interfaces_with_roce_ports();

/// The names of the InfiniBand and RoCE ports, such as "mlx5_0:1", which only UCX can use.
std::vector<std::string> rdma_ports();
bool is_rdma_port(std::string_view name);

/// Throws `Errc::invalid_argument`, with the known names, if there is none called `name`.
Interface find_interface(const std::string& name);

/// The first of `names` that is not an RDMA port.
std::optional<Interface> first_ip_interface(std::span<const std::string> names);

std::optional<Interface> interface_with(const Endpoint& address);

/// The addresses at which other hosts may find this one: not those of loopback or of containers' bridges.
std::vector<Endpoint> outward_addresses();

/// The address of this host from which packets to `target` leave. None is sent.
std::optional<Endpoint> source_for(const Endpoint& target);

}  // namespace tutti::detail
