#include "bootstrap/rendezvous.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bootstrap/channel.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "control/key.hpp"
#include "control/key_file.hpp"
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

/// The note is a random key, "/", and the address. A key that the user gave is added, but not passed on.
Directions meet_through(Channel& channel, const Placement& placement, const Settings& settings) {
    std::optional<std::string> offered;
    if (placement.rank == 0) {
        SocketListener listener = choose_listener(placement, settings);
        const std::string key = random_key();
        offered = key + '/' + listener.address;
        start_embedded_coordinator(placement.size, std::move(listener), key + given_key(), settings);
    }
    const std::string note = channel.share(offered, settings.startup_timeout);
    const std::size_t slash = note.find('/');
    return {note.substr(slash + 1), note.substr(0, slash) + given_key(), true};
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
SocketListener listener_among(const std::vector<Address>& candidates, const Directions& directions,
                              const Settings& settings) {
    const Address name{"@tutti-" + fingerprint(directions.job + directions.address)};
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

Directions meet_by_variables(const Placement& placement, const Settings& settings) {
    const std::string& address = placement.coordinator.empty() ? placement.hint : placement.coordinator;
    if (address.empty()) reject_addressless(placement);
    const std::vector<Address> addresses = Address::parse_list(address, quote(address));
    Directions directions{.address = address,
                          .key = given_key(),
                          .is_in_rank_zero = true,
                          .has_candidates = placement.coordinator.empty() && addresses.size() > 1};
    std::string identity = placement.identity;
    if (directions.key.empty() && !std::ranges::all_of(addresses, &Address::is_unix)) {
        directions.key = key_from_file();
        if (placement.launcher.empty()) identity = batch_job();
    }
    if (!identity.empty()) directions.job = fingerprint(identity);
    if (placement.rank != 0) return directions;

    SocketListener listener =
        directions.has_candidates ? listener_among(addresses, directions, settings) : listener_at(address, settings);
    listener.job = directions.job;
    start_embedded_coordinator(placement.size, std::move(listener), directions.key, settings);
    return directions;
}

struct Finding {
    Placement placement;
    Directions directions;
    Channel* channel = nullptr;  ///< Through which they came.
};

Finding meet(const Placement& placement, const Settings& settings) {
    if (placement.is_launched) {
        return {placement,
                {.address = placement.coordinator,
                 .key = given_key(),
                 .has_started = placement.coordinator.starts_with('@')}};
    }
    if (Channel* const channel = channel_for(placement))
        return {placement, meet_through(*channel, placement, settings), channel};
    return {placement, meet_by_variables(placement, settings)};
}

std::optional<Finding> last_finding;

}  // namespace

Directions find_coordinator(const Placement& placement, const Settings& settings) {
    if (!last_finding || last_finding->placement != placement) {
        last_finding.reset();
        end_embedded_coordinator();
        last_finding = meet(placement, settings);
    }
    return last_finding->directions;
}

void note_coordinator_reached() noexcept {
    last_finding->directions.has_started = true;
    if (last_finding->channel != nullptr) last_finding->channel->note_joined();
}

}  // namespace tutti::detail
