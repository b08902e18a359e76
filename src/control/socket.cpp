#include "control/socket.hpp"

#include <tutti/error.hpp>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/closed_on_fork.hpp"
#include "base/deadline.hpp"

namespace tutti::detail {

namespace {

/// Empty if the system lacks the endpoint's family.
Descriptor open_socket(const Endpoint& endpoint) {
    Descriptor socket = ClosedOnFork::instance().add(
        [&] { return ::socket(endpoint.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
    if (!socket && errno != EAFNOSUPPORT) throw_errno("open a socket");
    return socket;
}

/// That happens where nothing listens, to a socket that gets the very port that it calls.
bool is_connected_to_itself(const Descriptor& socket, const Endpoint& endpoint) {
    const Endpoint own = Endpoint::local_end(socket.get());
    return own.family() != AF_UNIX && own.port() == endpoint.port() && own.host() == endpoint.host();
}

/// Returns the cause of a failure, `EINPROGRESS`, or 0.
int begin_connecting(const Descriptor& socket, const Endpoint& endpoint) {
    if (endpoint.family() != AF_UNIX) {
        set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);  // its port may be the one that the coordinator will want
    }
    return ::connect(socket.get(), endpoint.name(), endpoint.size()) == 0 ? 0 : errno;
}

/// Returns the cause of a failure, or 0.
int establish(const Descriptor& socket, const Endpoint& endpoint, std::chrono::milliseconds timeout) {
    if (const int status = begin_connecting(socket, endpoint); status != EINPROGRESS) return status;

    pollfd request{socket.get(), POLLOUT, 0};
    const Deadline deadline(timeout);
    while (::poll(&request, 1, deadline.left_for_poll()) <= 0) {
        if (deadline.has_passed()) return ETIMEDOUT;
    }
    int cause = 0;
    socklen_t size = sizeof cause;
    checked(::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size), "connect a socket");
    return cause == 0 && is_connected_to_itself(socket, endpoint) ? ECONNREFUSED : cause;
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
    return ClosedOnFork::instance().add(
        [&] { return ::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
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

std::pair<Descriptor, int> start_connection(const Endpoint& endpoint) {
    Descriptor socket = open_socket(endpoint);
    const int status = socket ? begin_connecting(socket, endpoint) : EAFNOSUPPORT;
    if (status != 0 && status != EINPROGRESS) return {Descriptor(), status};
    if (is_connected_to_itself(socket, endpoint)) return {Descriptor(), ECONNREFUSED};
    return {std::move(socket), 0};
}

bool is_of_another_user(int socket) {
    if (Endpoint::local_end(socket).family() != AF_UNIX) return false;
    ucred peer{};
    socklen_t size = sizeof peer;
    return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid();
}

}  // namespace tutti::detail
