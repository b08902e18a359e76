// Whether a job encrypts its data between hosts.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "control/network.hpp"
#include "transport/ucx/ucx_transport.hpp"

namespace tutti::detail {

/// An address that is not private, and at which UCX may listen with one of these selections. Empty if there is none.
std::string find_public_address(std::span<const InterfaceSelection> selections, std::span<const Interface> interfaces);

/// All that the decision depends on. It is the same on all ranks with which the job started.
struct EncryptionFacts {
    std::optional<bool> setting{};
    std::span<const std::string> public_addresses{};  ///< From `find_public_address`, by first rank.
    bool has_key = true;
    bool is_one_network = false;  ///< The ranks share a loopback interface, so their data leaves no machine.
};

/// Why the job encrypts, in words, or empty if it does not. Throws `Errc::invalid_argument` if it should but cannot.
std::string why_encrypted(const EncryptionFacts& facts);

/// A running job cannot begin to encrypt. So this throws `Errc::invalid_argument` if a replacement with that
/// `public_address` would have made it do so.
void require_fit_replacement(const EncryptionFacts& facts, const std::string& public_address);

}  // namespace tutti::detail
