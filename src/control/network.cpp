#include "control/network.hpp"

#include <tutti/error.hpp>

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>

#include "base/descriptor.hpp"
#include "base/folder_names.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr const char* rdma_devices = "/sys/class/infiniband";

static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));

/// Adds to `found`, and returns what `getaddrinfo` did.
int look_up(const std::string& host, int flags, std::vector<Endpoint>& found) {
    addrinfo hints{};
    hints.ai_flags = flags;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    const int status = ::getaddrinfo(host.c_str(), nullptr, &hints, &first);
    const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(first, ::freeaddrinfo);
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        found.emplace_back(entry->ai_addr, entry->ai_addrlen);
    }
    return status;
}

std::optional<Endpoint> end_of(int socket, decltype(&::getsockname) ask) {
    sockaddr_storage storage{};
    auto* const name = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    return ask(socket, name, &size) == 0 ? std::optional(Endpoint(name, size)) : std::nullopt;
}

std::optional<Endpoint> usable_address(const ifaddrs& entry) {
    if (entry.ifa_addr == nullptr || (entry.ifa_flags & IFF_UP) == 0) return std::nullopt;
    if (entry.ifa_addr->sa_family == AF_INET) return Endpoint(entry.ifa_addr, sizeof(sockaddr_in));
    if (entry.ifa_addr->sa_family != AF_INET6) return std::nullopt;
    if (IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr)) return std::nullopt;
    return Endpoint(entry.ifa_addr, sizeof(sockaddr_in6));
}

bool is_container_bridge(std::string_view name) {
    // Docker's own networks are "br-" and 12 digits. Other such bridges, like "br-ex", may be a host's way out.
    if (name.starts_with("br-"))
        return name.size() == 15 && name.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
    constexpr std::array prefixes{"docker", "virbr", "podman", "cni", "lxcbr", "lxdbr", "kube-"};
    return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

Endpoint::Endpoint(const sockaddr* name, socklen_t size) noexcept : size_(size) {
    std::memcpy(&storage_, name, size);
    sockaddr_in6 wide{};
    std::memcpy(&wide, &storage_, sizeof wide);
    if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&wide.sin6_addr)) return;
    const sockaddr_in narrow{AF_INET, wide.sin6_port, {wide.sin6_addr.s6_addr32[3]}, {}};
    size_ = sizeof narrow;
    std::memcpy(&storage_, &narrow, size_);
}

std::vector<Endpoint> Endpoint::resolve(const Address& address) {
    if (address.is_unix()) {
        sockaddr_un name{AF_UNIX, {}};
        const std::size_t length = address.host.copy(&name.sun_path[1], sizeof name.sun_path - 1, 1);
        const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
        return {Endpoint(reinterpret_cast<const sockaddr*>(&name), size)};
    }
    std::vector<Endpoint> found;
    if (const int status = look_up(address.host, 0, found); status != 0) {
        throw Error(Errc::peer_lost, ::gai_strerror(status));
    }
    for (Endpoint& endpoint : found) endpoint = endpoint.with_port(address.port);
    return found;
}

std::optional<Endpoint> Endpoint::from_number(const std::string& host) {
    std::vector<Endpoint> found;
    return look_up(host, AI_NUMERICHOST, found) == 0 ? std::optional(found.front()) : std::nullopt;
}

Endpoint Endpoint::local_end(int socket) {
    const std::optional<Endpoint> end = end_of(socket, ::getsockname);
    if (!end) throw_errno("get a socket's address");
    return *end;
}

std::optional<Endpoint> Endpoint::remote_end(int socket) { return end_of(socket, ::getpeername); }

std::string Endpoint::host() const {
    std::array<char, NI_MAXHOST> text{};
    if (family() != AF_UNIX) ::getnameinfo(name(), size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return text.data();
}

std::uint16_t Endpoint::port() const noexcept {
    sockaddr_in start{};
    std::memcpy(&start, &storage_, sizeof start);
    return family() == AF_UNIX ? 0 : ntohs(start.sin_port);
}

Endpoint Endpoint::with_port(std::uint16_t port) const noexcept {
    Endpoint result = *this;
    const in_port_t field = htons(port);
    std::memcpy(reinterpret_cast<char*>(&result.storage_) + offsetof(sockaddr_in, sin_port), &field, sizeof field);
    return result;
}

bool Endpoint::is_loopback() const { return host().starts_with("127.") || host() == "::1"; }

bool Endpoint::is_private() const noexcept {
    if (family() == AF_INET6) {
        sockaddr_in6 wide{};
        std::memcpy(&wide, &storage_, sizeof wide);
        const in6_addr& address = wide.sin6_addr;
        return IN6_IS_ADDR_LOOPBACK(&address) || IN6_IS_ADDR_LINKLOCAL(&address) || (address.s6_addr[0] & 0xfe) == 0xfc;
    }
    sockaddr_in narrow{};
    std::memcpy(&narrow, &storage_, sizeof narrow);
    const auto is_in = [address = ntohl(narrow.sin_addr.s_addr)](std::uint32_t first, std::uint32_t second, int bits) {
        return (address ^ (first << 24 | second << 16)) >> (32 - bits) == 0;
    };
    return family() == AF_INET &&
           (is_in(10, 0, 8) || is_in(172, 16, 12) || is_in(192, 168, 16) || is_in(127, 0, 8) || is_in(169, 254, 16));
}

std::vector<Interface> network_interfaces() {
    ifaddrs* first = nullptr;
    checked(::getifaddrs(&first), "list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, ::freeifaddrs);
    std::vector<Interface> interfaces;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::optional<Endpoint> address = usable_address(*entry);
        if (!address) continue;
        const std::string_view label = entry->ifa_name;
        const std::string name(label.substr(0, label.find(':')));  // "eth0:1" is a further address of eth0
        auto interface = std::ranges::find(interfaces, name, &Interface::name);
        if (interface == interfaces.end()) interface = interfaces.insert(interface, {name});
        interface->addresses.push_back(*address);
    }
    return interfaces;
}

std::vector<std::string> rdma_ports() {
    const std::filesystem::path devices = rdma_devices;
    std::vector<std::string> names;
    for (const std::string& device : names_in_folder(devices.c_str())) {
        for (const std::string& port : names_in_folder((devices / device / "ports").c_str()))
            names.push_back(fmt::format("{}:{}", device, port));
    }
    return names;
}

// Each address of a RoCE port names its interface. Those of InfiniBand name none.
std::vector<Interface> interfaces_with_roce_ports() {
    std::vector<Interface> interfaces = network_interfaces();
    for (const std::string& port : rdma_ports()) {
        const std::size_t colon = port.rfind(':');
        const std::string folder =
            fmt::format("{}/{}/ports/{}/gid_attrs/ndevs/", rdma_devices, port.substr(0, colon), port.substr(colon + 1));
        std::set<std::string> names;
        for (const std::string& entry : names_in_folder(folder.c_str())) {
            if (std::string name; std::ifstream(folder + entry) >> name) names.insert(name);
        }
        for (Interface& interface : interfaces) {
            if (names.contains(interface.name)) interface.roce_ports.push_back(port);
        }
    }
    return interfaces;
}

bool is_rdma_port(std::string_view name) {
    const std::vector<std::string> ports = rdma_ports();
    return std::ranges::find(ports, name) != ports.end();
}

Interface find_interface(const std::string& name) {
    std::vector<std::string> known = rdma_ports();
    for (const Interface& interface : network_interfaces()) {
        if (interface.name == name) return interface;
        known.push_back(interface.name);
    }
    throw Error(Errc::invalid_argument,
                fmt::format("the setting `interface` names {}, but the interfaces that are up and have an address on "
                            "this host are: {}",
                            quote(name), fmt::join(known, ", ")));
}

std::optional<Interface> first_ip_interface(std::span<const std::string> names) {
    const auto name = std::ranges::find_if_not(names, is_rdma_port);
    return name == names.end() ? std::nullopt : std::optional(find_interface(*name));
}

std::optional<Interface> interface_with(const Endpoint& address) {
    for (const Interface& interface : network_interfaces()) {
        const auto& own = interface.addresses;
        if (std::ranges::find(own, address.host(), &Endpoint::host) != own.end()) return interface;
    }
    return std::nullopt;
}

std::vector<Endpoint> outward_addresses() {
    std::vector<Endpoint> addresses;
    for (const Interface& interface : network_interfaces()) {
        if (interface.addresses.front().is_loopback() || is_container_bridge(interface.name)) continue;
        std::ranges::copy(interface.addresses, std::back_inserter(addresses));
    }
    return addresses;
}

std::optional<Endpoint> source_for(const Endpoint& target) {
    const Descriptor probe(::socket(target.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!probe || ::connect(probe.get(), target.with_port(1).name(), target.size()) != 0) return std::nullopt;
    return Endpoint::local_end(probe.get());
}

}  // namespace tutti::detail
