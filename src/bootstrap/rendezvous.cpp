#include "bootstrap/rendezvous.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/channel.hpp"
#include "bootstrap/key.hpp"
#include "bootstrap/resident.hpp"

namespace tutti::detail {

namespace {

Venue venue_at(const std::string& address, const Settings& settings) {
    Venue venue = Venue::at(Address::parse_list(address, quote(address)).front(), settings.interfaces);
    venue.address = address;
    return venue;
}

Venue choose_venue(const Placement& placement, const Settings& settings) {
    if (!placement.coordinator.empty()) return venue_at(placement.coordinator, settings);
    if (placement.is_one_host) return Venue::at(Address::random());
    return Venue::on_network(settings.ports, settings.interfaces);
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
        Venue venue = choose_venue(placement, settings);
        const std::string key = random_key();
        offered = key + '/' + venue.address;
        start_resident(placement.size, std::move(venue), key + given_key(), settings);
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
                                            "free port, such as node0:29400, and TUTTI_KEY to a secret{}",
                                            placement.launcher, alternative));
}

Directions meet_by_variables(const Placement& placement, const Settings& settings) {
    const std::string& address = placement.coordinator.empty() ? placement.hint : placement.coordinator;
    if (address.empty()) reject_addressless(placement);
    const bool has_secret = !given_key().empty();
    Directions directions{address, has_secret ? given_key() : placement.identity, true};
    if (placement.rank != 0) return directions;

    start_resident(placement.size, venue_at(address, settings), directions.key, settings);
    if (!has_secret && !address.starts_with('@')) {
        log_warning(
            fmt::format("{} passes no secret, so whoever can reach {} can join this job; to prevent that, give all "
                        "ranks the same TUTTI_KEY",
                        placement.launcher, address));
    }
    return directions;
}

Directions meet(const Placement& placement, const Settings& settings) {
    if (placement.is_launched) {
        return {.address = placement.coordinator,
                .key = given_key(),
                .has_started = placement.coordinator.starts_with('@')};
    }
    Channel* const channel = channel_for(placement);
    return channel != nullptr ? meet_through(*channel, placement, settings) : meet_by_variables(placement, settings);
}

struct Finding {
    Placement placement;
    Directions directions;
};

std::optional<Finding> last_finding;

}  // namespace

Directions find_coordinator(const Placement& placement, const Settings& settings) {
    if (!last_finding || last_finding->placement != placement) {
        last_finding.reset();
        end_resident();
        last_finding = {placement, meet(placement, settings)};
    }
    return last_finding->directions;
}

void note_coordinator_reached() noexcept { last_finding->directions.has_started = true; }

}  // namespace tutti::detail
