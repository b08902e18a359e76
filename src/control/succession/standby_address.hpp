// Where a rank's standby listens, and how the others find it. It is open to no more hosts than the first coordinator.
#pragma once

#include <string>
#include <vector>

#include "control/connection.hpp"
#include "control/listener.hpp"
#include "control/network.hpp"

namespace tutti::detail {

/// Listens beside this rank's end of `connection`. The listener's address is what the rank tells the others. Throws
/// `Error`.
SocketListener open_standby(const Connection& connection, Ports ports, const std::vector<std::string>& interfaces);

/// The way to the standby that was given as `address`, for a rank that reached its first coordinator at `coordinator`.
Endpoint find_standby(const std::string& address, const Endpoint& coordinator);

}  // namespace tutti::detail
