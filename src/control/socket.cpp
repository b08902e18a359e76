#include "control/socket.hpp"

#include <tutti/error.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace tutti::detail {

namespace {

/// Empty if the system lacks the endpoint's family.
Descriptor open_socket(const Endpoint& endpoint) {
    Descriptor socket(::socket(endpoint.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket && errno != EAFNOSUPPORT) throw_errno("open a socket");
    return socket;
}

/// Returns the cause of a failure, or 0.
int establish(const Descriptor& socket, const Endpoint& endpoint, std::chrono::milliseconds timeout) {
    if (endpoint.family() != AF_UNIX) {
        set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);  // its port may be the one that the coordinator will want
    }
    if (::connect(socket.get(), endpoint.name(), endpoint.size()) == 0) return 0;
    if (errno != EINPROGRESS) return errno;

    pollfd request{socket.get(), POLLOUT, 0};
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (::poll(&request, 1, static_cast<int>(timeout.count())) <= 0) {
        timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
        if (timeout.count() <= 0) return ETIMEDOUT;
    }
    int cause = 0;
    socklen_t size = sizeof cause;
    checked(::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size), "connect a socket");
    // Where nothing listens, a socket that happens to get the very port that it calls is connected to itself.
    const Endpoint own = Endpoint::local_end(socket.get());
    return cause == 0 && own.port() == endpoint.port() && own.host() == endpoint.host() ? ECONNREFUSED : cause;
}

}  // namespace

void set_option(const Descriptor& socket, int level, int option, int value) {
    checked(::setsockopt(socket.get(), level, option, &value, sizeof value), "set up a socket");
}

Descriptor listen_at(const Endpoint& endpoint) {
    Descriptor listener = open_socket(endpoint);
    if (!listener) return {};
    if (endpoint.family() == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (endpoint.family() != AF_UNIX) {
        set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);  // the last job's connections linger
        set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
    }
    if (::bind(listener.get(), endpoint.name(), endpoint.size()) < 0 || ::listen(listener.get(), SOMAXCONN) < 0)
        return {};
    return listener;
}

Descriptor accept_from(int listener) {
    return Descriptor(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Descriptor connect_to(const Address& address, std::chrono::milliseconds timeout) {
    int cause = 0;
    for (const Endpoint& endpoint : Endpoint::resolve(address)) {
        Descriptor socket = open_socket(endpoint);
        cause = socket ? establish(socket, endpoint, timeout) : EAFNOSUPPORT;
        if (cause == 0) return socket;
    }
    throw Error(Errc::peer_lost, std::generic_category().message(cause));
}

bool is_of_another_user(int socket) {
    if (Endpoint::local_end(socket).family() != AF_UNIX) return false;
    ucred peer{};
    socklen_t size = sizeof peer;
    return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid();
}

}  // namespace tutti::detail
