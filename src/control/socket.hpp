// Stream sockets between ranks and the coordinator. All are non-blocking, and closed by `exec` and in a forked child.
#pragma once

#include <chrono>
#include <utility>

#include "base/descriptor.hpp"
#include "control/network.hpp"

namespace tutti::detail {

void set_option(const Descriptor& socket, int level, int option, int value);

/// An empty descriptor, with the cause in `errno`, if the address cannot be had.
Descriptor listen_at(const Endpoint& endpoint);

/// The next connection that waits at `listener`, or an empty descriptor, with the cause in `errno`.
Descriptor accept_from(int listener);

/// Gives each way to `address` its own `timeout`. Throws `Errc::peer_lost` with the bare cause if nothing answers.
Descriptor connect_to(const Address& address, std::chrono::milliseconds timeout);

/// Begins to connect, without waiting. Returns the socket, or else the cause of a failure that is known already.
std::pair<Descriptor, int> start_connection(const Endpoint& endpoint);

/// Whether this is a Unix socket whose other end another user has. An abstract one has no permissions of its own.
bool is_of_another_user(int socket);

}  // namespace tutti::detail
