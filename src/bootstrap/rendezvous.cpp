#include "bootstrap/rendezvous.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bootstrap/channel.hpp"
#include "control/key.hpp"
#include "control/socket.hpp"

namespace tutti::detail {

namespace {

std::string chosen_key(const Placement& placement) { return placement.key.empty() ? given_key() : placement.key; }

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
    if (!placement.coordinator.empty() && !chosen_key(placement).empty()) return nullptr;
    if (placement.channel == Placement::Channel::pmix) return pmix_channel();
    return placement.channel == Placement::Channel::pmi ? pmi_channel() : nullptr;
}

/// Starts the coordinator, and returns what tells the others of it: a random key, "/", and the address. A key that the
/// user gave is added, but not passed on.
std::string start_and_invite(const Placement& placement, const Settings& settings, CoordinatorLease& lease) {
    SocketListener listener = choose_listener(placement, settings);
    const std::string key = random_key();
    std::string invitation = key + '/' + listener.address;
    if (placement.store) listener.job = fingerprint(key);
    lease = CoordinatorLease(placement.size, std::move(listener), key + chosen_key(placement), settings);
    return invitation;
}

ContactInfo contact_in(const std::string& invitation, const Placement& placement) {
    const std::size_t slash = invitation.find('/');
    const std::string key = invitation.substr(0, slash);
    ContactInfo contact{invitation.substr(slash + 1), key + chosen_key(placement), true};
    if (!placement.store) return contact;
    // The entry may be that of an earlier job, whose port anything may have by now.
    contact.has_started = contact.has_candidates = true;
    contact.job = fingerprint(key);
    return contact;
}

ContactInfo rendezvous_through(Channel& channel, const Placement& placement, const Settings& settings,
                               CoordinatorLease& lease) {
    std::optional<std::string> offered;
    if (placement.rank == 0) offered = start_and_invite(placement, settings, lease);
    return contact_in(channel.share(offered, settings.startup_timeout), placement);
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

ContactInfo rendezvous_at_address(const Placement& placement, const Settings& settings, CoordinatorLease& lease) {
    const std::string& address = placement.coordinator.empty() ? placement.hint : placement.coordinator;
    if (address.empty()) reject_addressless(placement);
    const std::vector<Address> addresses = Address::parse_list(address, quote(address));
    ContactInfo contact{.address = address,
                        .key = chosen_key(placement),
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
    lease = CoordinatorLease(placement.size, std::move(listener), contact.key, settings);
    return contact;
}

/// What a process keeps of its launcher's job, so that it can join again.
struct LaunchersJob {
    LaunchersJob(Placement given, const Settings& settings) : placement(std::move(given)) {
        if (placement.is_launched) {
            contact = {.address = placement.coordinator,
                       .key = chosen_key(placement),
                       .has_started = placement.coordinator.starts_with('@')};
            return;
        }
        channel = channel_for(placement);
        contact = channel != nullptr ? rendezvous_through(*channel, placement, settings, lease)
                                     : rendezvous_at_address(placement, settings, lease);
    }

    Placement placement;
    ContactInfo contact;
    Channel* channel = nullptr;  ///< Through which that came.
    CoordinatorLease lease;
};

// Only one rank at a time uses it. It is not destroyed at exit, since a thread may still be joining.
LaunchersJob* launchers_job = nullptr;

struct CoordinatorAtExit {
    ~CoordinatorAtExit() {
        if (launchers_job != nullptr) launchers_job->lease = {};
    }
};

// It is made early as the library is loaded, and so destroyed after a static Runtime, and after `exit` has left the
// jobs.
[[gnu::init_priority(200)]] const CoordinatorAtExit coordinator_at_exit;

}  // namespace

Rendezvous::Rendezvous(const Placement& placement, const Settings& settings)
    : placement_(placement), settings_(settings) {
    if (placement.store) {
        entry_.emplace(*placement.store, placement.rank, settings.startup_timeout);
        if (placement.rank != 0) return;
        const std::string invitation = start_and_invite(placement, settings, lease_);
        entry_->publish(invitation);
        contact_ = contact_in(invitation, placement);
    } else if (placement.is_from_code) {
        contact_ = rendezvous_at_address(placement, settings, lease_);
    } else {
        if (launchers_job != nullptr && launchers_job->placement != placement)
            delete std::exchange(launchers_job, nullptr);
        if (launchers_job == nullptr) launchers_job = new LaunchersJob(placement, settings);
        contact_ = launchers_job->contact;
    }
}

std::unique_ptr<Connection> Rendezvous::connect() {
    if (!entry_ || placement_.rank == 0) return Connection::connect(contact_, settings_.startup_timeout);
    // Another program may have the port of an earlier job's entry, and stay silent. So each attempt is short, and the
    // store is read again after it. The attempts get longer, for the sake of a coordinator that is merely slow.
    using namespace std::chrono_literals;
    auto limit = std::min(1000ms, settings_.startup_timeout / 4);
    while (true) {
        contact_ = contact_in(entry_->await_invitation(), placement_);
        try {
            return Connection::connect(contact_, std::min(limit, entry_->time_left()));
        } catch (const Error& error) {
            if (error.code() != Errc::peer_lost && error.code() != Errc::timeout) throw;
            if (error.code() == Errc::timeout) limit = std::min(2 * limit, 16000ms);
            entry_->note_unreachable(error.what());
        }
    }
}

bool Rendezvous::may_retry() const noexcept { return placement_.store ? placement_.rank != 0 : !contact_.has_started; }

void Rendezvous::require_findable() {
    if (entry_ && placement_.rank == 0) entry_->require_own_invitation();
}

void Rendezvous::note_reached() {
    if (entry_) entry_->note_used();
    if (placement_.is_from_code) return;
    launchers_job->contact.has_started = true;
    if (launchers_job->channel != nullptr) launchers_job->channel->note_joined();
}

}  // namespace tutti::detail
