// Which of this host's interfaces carry frames to other hosts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bootstrap/joining/peer_info.hpp"
#include "transport/ucx/ucx_transport.hpp"

namespace tutti::detail {

/// The address from which `socket`, a connection to the coordinator, leaves this host. Empty if it stays inside.
std::string outward_address_of(int socket);

/// Throws `Errc::invalid_argument` if the setting `interface` names one that this host lacks.
void require_interfaces(const Settings& settings);

/// One for each rail, or none if the job has one host.
std::vector<InterfaceSelection> select_interfaces(const Settings& settings, std::span<const PeerInfo> infos, int rank);

/// `devices` are those of an `InterfaceSelection`.
std::string without_rdma_ports(const std::string& devices);

}  // namespace tutti::detail
