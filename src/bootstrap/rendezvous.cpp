#include "bootstrap/rendezvous.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bootstrap/channel.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "control/key.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

namespace {

SocketListener listener_at(const std::string& address, const Settings& settings) {
    SocketListener listener =
        SocketListener::at(Address::parse_list(address, quote(address)).front(), settings.interfaces);
    listener.address = address;
    return listener;
}

SocketListener choose_listener(const Placement& placement, const Settings& settings) {
    if (!placement.coordinator.empty()) return listener_at(placement.coordinator, settings);
    if (placement.is_one_host) return SocketListener::at(Address::random());
    return SocketListener::on_network(settings.ports, settings.interfaces);
}

Channel* channel_for(const Placement& placement) {
    if (!placement.coordinator.empty() && !given_key().empty()) return nullptr;
    if (placement.channel == Placement::Channel::pmix) return pmix_channel();
    return placement.channel == Placement::Channel::pmi ? pmi_channel() : nullptr;
}

/// The payload is a random key, "/", and the address. A key that the user gave is added, but not passed on.
ContactInfo rendezvous_through(Channel& channel, const Placement& placement, const Settings& settings) {
    std::optional<std::string> offered;
    if (placement.rank == 0) {
        SocketListener listener = choose_listener(placement, settings);
        const std::string key = random_key();
        offered = key + '/' + listener.address;
        start_embedded_coordinator(placement.size, std::move(listener), key + given_key(), settings);
    }
    const std::string payload = channel.share(offered, settings.startup_timeout);
    const std::size_t slash = payload.find('/');
    return {payload.substr(slash + 1), payload.substr(0, slash) + given_key(), true};
}

[[noreturn]] void reject_addressless(const Placement& placement) {
    const char* alternative = "";
    if (placement.channel == Placement::Channel::pmix) {
        alternative = "; or install PMIx (on Debian, libpmix-dev) and build tutti with it";
    } else if (placement.launcher == "srun") {
        alternative = "; or use `srun --mpi=pmix`";
    }
    reject("TUTTI_COORDINATOR", fmt::format("has no value, and {} gives no address: set it to the host of rank 0 and a "
                                            "free port, such as node0:29400{}",
                                            placement.launcher, alternative));
}

/// A second job with the same variables must not move on to a free port, since its ranks would find the first job. So
/// the coordinator also holds a Unix socket that is named after those variables.
SocketListener listener_among(const std::vector<Address>& candidates, const ContactInfo& contact,
                              const Settings& settings) {
    const Address name{"@tutti-" + fingerprint(contact.job + contact.address)};
    Descriptor claim = listen_at(Endpoint::resolve(name).front());
    if (!claim) {
        throw Error(Errc::system,
                    "the coordinator cannot start, since another job on this host has the same address and port from "
                    "its launcher: give each job a port of its own, as with torchrun's --master_port");
    }
    SocketListener listener = SocketListener::at_one_of(candidates, settings.interfaces);
    listener.sockets.push_back(std::move(claim));
    return listener;
}

ContactInfo rendezvous_by_variables(const Placement& placement, const Settings& settings) {
    const std::string& address = placement.coordinator.empty() ? placement.hint : placement.coordinator;
    if (address.empty()) reject_addressless(placement);
    const std::vector<Address> addresses = Address::parse_list(address, quote(address));
    ContactInfo contact{.address = address,
                        .key = given_key(),
                        .is_in_rank_zero = true,
                        .has_candidates = placement.coordinator.empty() && addresses.size() > 1};
    std::string identity = placement.identity;
    if (contact.key.empty() && !std::ranges::all_of(addresses, &Address::is_unix)) {
        contact.key = key_from_file();
        if (placement.launcher.empty()) identity = batch_job();
    }
    if (!identity.empty()) contact.job = fingerprint(identity);
    if (placement.rank != 0) return contact;

    SocketListener listener =
        contact.has_candidates ? listener_among(addresses, contact, settings) : listener_at(address, settings);
    listener.job = contact.job;
    start_embedded_coordinator(placement.size, std::move(listener), contact.key, settings);
    return contact;
}

struct Rendezvous {
    Placement placement;
    ContactInfo contact;
    Channel* channel = nullptr;  ///< Through which they came.
};

Rendezvous rendezvous(const Placement& placement, const Settings& settings) {
    if (placement.is_launched) {
        return {placement,
                {.address = placement.coordinator,
                 .key = given_key(),
                 .has_started = placement.coordinator.starts_with('@')}};
    }
    if (Channel* const channel = channel_for(placement))
        return {placement, rendezvous_through(*channel, placement, settings), channel};
    return {placement, rendezvous_by_variables(placement, settings)};
}

std::optional<Rendezvous> last_rendezvous;

}  // namespace

ContactInfo find_coordinator(const Placement& placement, const Settings& settings) {
    if (!last_rendezvous || last_rendezvous->placement != placement) {
        last_rendezvous.reset();
        end_embedded_coordinator();
        last_rendezvous = rendezvous(placement, settings);
    }
    return last_rendezvous->contact;
}

void note_coordinator_reached() noexcept {
    last_rendezvous->contact.has_started = true;
    if (last_rendezvous->channel != nullptr) last_rendezvous->channel->note_joined();
}

}  // namespace tutti::detail
