#include "bootstrap/socket.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <system_error>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

class Endpoint {
public:
    explicit Endpoint(const std::string& address) : size_(offsetof(sockaddr_un, sun_path) + address.size()) {
        if (!address.starts_with('@') || address.size() < 2 || address.size() > sizeof name_.sun_path) {
            throw Error(Errc::invalid_argument,
                        fmt::format("{} is not the address of a coordinator: leave it to `tutti run` to set "
                                    "TUTTI_COORDINATOR",
                                    quote(address)));
        }
        name_.sun_family = AF_UNIX;
        address.copy(&name_.sun_path[1], address.size() - 1, 1);
    }

    Descriptor open_socket(int flags) const {
        return Descriptor(checked(::socket(name_.sun_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "open a socket"));
    }

    const sockaddr* name() const { return reinterpret_cast<const sockaddr*>(&name_); }
    socklen_t size() const { return static_cast<socklen_t>(size_); }

private:
    sockaddr_un name_{};
    std::size_t size_;
};

}  // namespace

std::string random_address() {
    std::array<std::uint8_t, 16> bytes{};
    checked(::getentropy(bytes.data(), bytes.size()), "draw a random address");
    return fmt::format("@tutti-{:02x}", fmt::join(bytes, ""));
}

Descriptor listen_at(const std::string& address) {
    const Endpoint endpoint(address);
    Descriptor listener = endpoint.open_socket(SOCK_NONBLOCK);
    checked(::bind(listener.get(), endpoint.name(), endpoint.size()), "bind the coordinator's socket");
    checked(::listen(listener.get(), SOMAXCONN), "listen for ranks");
    return listener;
}

Descriptor accept_from(int listener) {
    Descriptor socket(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
        throw_errno("accept a rank's connection");
    return socket;
}

Descriptor connect_to(const std::string& address) {
    const Endpoint endpoint(address);
    Descriptor socket = endpoint.open_socket(0);

    // Connecting waits only while the listener's backlog is full, and a Unix socket cannot be polled for the end of
    // that.
    const timeval patience{.tv_sec = 60, .tv_usec = 0};
    checked(::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience), "set a socket's timeout");
    while (::connect(socket.get(), endpoint.name(), endpoint.size()) < 0) {
        const int error = errno;
        if (error == EINTR) continue;
        throw Error(Errc::peer_lost,
                    fmt::format("cannot reach the coordinator at {} ({}): the `tutti run` that started this process "
                                "has ended, or is in another network namespace",
                                quote(address), std::generic_category().message(error)));
    }
    checked(::fcntl(socket.get(), F_SETFL, O_NONBLOCK), "make a socket non-blocking");
    return socket;
}

bool is_same_user(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

}  // namespace tutti::detail
