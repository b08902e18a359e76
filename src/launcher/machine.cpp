#include "launcher/machine.hpp"

#include <tutti/error.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/ip/host_name.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "control/network.hpp"

namespace tutti::detail {

namespace {

bool is_own_address(const Endpoint& address) { return address.is_loopback() || interface_with(address); }

/// Whether `full` is `name`, perhaps with a domain.
bool is_called(const std::string& full, const std::string& name) { return boost::istarts_with(full + '.', name + '.'); }

/// As a pod is, before DNS knows it.
bool is_this_machine_in_a_domain(const std::string& name) { return is_called(name, boost::asio::ip::host_name()); }

bool resolves_to_this_machine(const std::string& name) {
    try {
        return std::ranges::any_of(Endpoint::resolve({.host = name, .port = 1}), is_own_address);
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

bool is_this_machine(const std::string& name) {
    if (const auto address = Endpoint::from_number(name)) return is_own_address(*address);
    return boost::iequals(name, "localhost") || is_called(boost::asio::ip::host_name(), name);
}

std::size_t find_this_machine(std::span<const Host> hosts) {
    std::vector<std::string> matches;
    for (const auto is_match : {is_this_machine, is_this_machine_in_a_domain, resolves_to_this_machine}) {
        std::vector<std::string> names;
        for (const Host& host : hosts) {
            if (is_match(host.name)) names.push_back(host.name);
        }
        if (names.size() == 1) return std::ranges::find(hosts, names.front(), &Host::name) - hosts.begin();
        if (matches.empty()) matches = names;
        if (!names.empty() && is_match == is_this_machine) break;
    }
    throw Error(Errc::invalid_argument,
                fmt::format("with --rendezvous this machine, {}, must be one of the hosts that get ranks, but it is {}",
                            quote(boost::asio::ip::host_name()),
                            matches.empty() ? "none of them" : fmt::to_string(fmt::join(matches, " and "))));
}

}  // namespace tutti::detail
