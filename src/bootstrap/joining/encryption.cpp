#include "bootstrap/joining/encryption.hpp"

#include <tutti/error.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "base/user_text.hpp"

namespace tutti::detail {

namespace {

/// `devices` are written as in UCX_NET_DEVICES.
bool may_carry_frames(const Interface& interface, std::string_view devices) {
    const bool excludes = devices.starts_with('^');
    const std::vector<std::string_view> names = split_list(devices.substr(excludes ? 1 : 0));
    const auto is_named = [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); };
    const auto is_used = [&](std::string_view name) { return (is_named("all") || is_named(name)) != excludes; };
    return is_used(interface.name) || std::ranges::any_of(interface.roce_ports, is_used);
}

}  // namespace

// UCX takes one address of an interface: of the family that it prefers, if the interface has any.
std::string find_public_address(std::span<const InterfaceSelection> selections, std::span<const Interface> interfaces) {
    for (const InterfaceSelection& given : selections) {
        const InterfaceSelection selection = with_ucx_variables(given);
        const auto is_preferred = [&](const Endpoint& address) {
            return (address.family() == AF_INET6) == selection.prefers_ipv6;
        };
        for (const Interface& interface : interfaces) {
            if (!may_carry_frames(interface, selection.devices)) continue;
            const bool has_preferred = std::ranges::any_of(interface.addresses, is_preferred);
            for (const Endpoint& address : interface.addresses) {
                if (is_preferred(address) == has_preferred && !address.is_private()) return address.host();
            }
        }
    }
    return {};
}

std::string why_encrypted(const EncryptionFacts& facts) {
    std::string reason;
    if (facts.setting) {
        if (*facts.setting) reason = "the setting `encrypt` is on";
    } else if (facts.has_key || !facts.is_one_network) {
        const auto found = std::ranges::find_if_not(facts.public_addresses, &std::string::empty);
        if (found != facts.public_addresses.end()) {
            reason = fmt::format("the address {} of rank {} is not a private one", *found,
                                 found - facts.public_addresses.begin());
        }
    }
    if (reason.empty() || facts.has_key) return reason;
    throw Error(Errc::invalid_argument,
                fmt::format("data between hosts must be encrypted, since {}, but the job has no secret: give the "
                            "launcher and all ranks the same TUTTI_KEY, such as the output of `openssl rand -hex 16`",
                            reason));
}

void require_fit_replacement(const EncryptionFacts& facts, const std::string& public_address) {
    if (facts.setting || public_address.empty() || !why_encrypted(facts).empty()) return;
    if (!facts.has_key && facts.is_one_network) return;
    throw Error(Errc::invalid_argument,
                fmt::format("this replacement's address {} is not a private one, but the job does not encrypt its "
                            "data: start jobs on these hosts with TUTTI_ENCRYPT=1",
                            public_address));
}

}  // namespace tutti::detail
