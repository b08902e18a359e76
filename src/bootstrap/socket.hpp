// The coordinator's address, and sockets to it. An address is "@name": an abstract Unix socket, which takes no network
// port and leaves nothing in the file system. All descriptors here are non-blocking and close-on-exec.
#pragma once

#include <string>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// An address that no other job has.
std::string random_address();

Descriptor listen_at(const std::string& address);

/// The next connection that waits at `listener`, or an empty descriptor if none does.
Descriptor accept_from(int listener);

/// Throws `Errc::invalid_argument` for a malformed address, and `Errc::peer_lost` if nothing listens there.
Descriptor connect_to(const std::string& address);

/// Whether the other end belongs to the user who runs this process. An abstract socket has no permissions of its own.
bool is_same_user(int socket);

}  // namespace tutti::detail
