#include "bootstrap/rendezvous.hpp"

#include <algorithm>
#include <thread>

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

ContactInfo rendezvous_through(Channel& channel, const Placement& placement, const Settings& settings,
                               CoordinatorLease& lease) {
    std::optional<std::string> offered;
    if (placement.rank == 0) {
        SocketListener listener = choose_listener(placement, settings);
        const Invitation invitation{random_key(), listener.address};
        lease = CoordinatorLease(placement.size, std::move(listener), invitation.contact(chosen_key(placement)).key,
                                 settings);
        offered = invitation.text();
    }
    return Invitation::parse(channel.share(offered, settings.startup_timeout)).contact(chosen_key(placement));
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
    using enum CoordinatorLease::Serves;
    lease = CoordinatorLease(placement.size, std::move(listener), contact.key, settings,
                             placement.is_from_code ? one_job : successive_jobs);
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
    : placement_(placement), settings_(settings), attempts_(placement.rank, settings.startup_timeout, RunClock::now()) {
    if (placement.store) {
        entry_.emplace(*placement.store, SpentInvitations::of_process(), attempts_, chosen_key(placement));
        if (placement.rank != 0) return;
        SocketListener listener = choose_listener(placement, settings);
        const Invitation invitation{random_key(), listener.address};
        contact_ = entry_->contact_in(invitation);
        listener.job = contact_.job;
        lease_ = CoordinatorLease(placement.size, std::move(listener), contact_.key, settings,
                                  CoordinatorLease::Serves::one_job);
        entry_->publish(invitation);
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
    while (true) {
        std::this_thread::sleep_for(attempts_.next_pause());
        if (!entry_ || placement_.rank == 0) {
            attempts_.require_time(RunClock::now());
            return Connection::connect(contact_, settings_.startup_timeout);
        }
        const std::optional<ContactInfo> contact = entry_->read(RunClock::now());
        if (!contact) continue;
        try {
            return Connection::connect(*contact, entry_->connect_limit(RunClock::now()));
        } catch (const Error& error) {
            if (!entry_->retries_connecting(error)) throw;
        }
    }
}

bool Rendezvous::retries_joining(const Error& error, const Connection& connection) {
    const bool may_be_earlier = entry_ || (contact_.is_in_rank_zero && !contact_.has_started);
    return may_be_earlier && attempts_.retries(error, connection.can_encrypt());
}

void Rendezvous::require_findable() {
    if (entry_) entry_->require_findable();
}

void Rendezvous::note_reached() {
    if (entry_) entry_->note_reached();
    if (placement_.is_from_code) return;
    launchers_job->contact.has_started = true;
    if (launchers_job->channel != nullptr) launchers_job->channel->note_joined();
}

}  // namespace tutti::detail
