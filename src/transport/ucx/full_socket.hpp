#pragma once

namespace tutti::detail::ucx {

/// Whether a TCP connection of this process has no room in its send buffer. UCX does not tell which sockets are its
/// own.
bool has_full_socket() noexcept;

}  // namespace tutti::detail::ucx
