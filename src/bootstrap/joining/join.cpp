#include "bootstrap/joining/join.hpp"

#include <algorithm>
#include <numeric>

#include "base/log.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"
#include "bootstrap/joining/bootstrap_client.hpp"
#include "bootstrap/joining/cache_probe.hpp"
#include "bootstrap/joining/encryption.hpp"
#include "bootstrap/joining/gpu_use.hpp"
#include "bootstrap/joining/host_probe.hpp"
#include "bootstrap/joining/interface_selection.hpp"
#include "bootstrap/joining/peer_info.hpp"
#include "bootstrap/joining/rdma_check.hpp"
#include "bootstrap/joining/standby_check.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/tuning_text.hpp"
#include "control/key.hpp"
#include "control/serialize.hpp"
#include "control/succession/standby_address.hpp"
#include "transport/shm/numa.hpp"
#include "transport/shm/shm_transport.hpp"

namespace tutti::detail {

namespace {

constexpr SetId world_id = 1;
constexpr std::size_t location_offer = 2;  // a replacement's, in the round of the cache probe
constexpr std::size_t first_rail_offer = 4;

// Open files. docs/clusters.md gives the same formula.
constexpr std::size_t rank_descriptors = 20;
constexpr std::size_t coordinator_descriptors = 6;  // and one for each rank
constexpr std::size_t rail_descriptors = 10;
constexpr std::size_t descriptors_per_connection = 2;  // for a moment, if both ends call at once

void require_agreement(const PeerInfo& first, const PeerInfo& info, int rank, const Settings& settings) {
    const auto [expected, found] = std::ranges::mismatch(first.shared, info.shared);
    if (expected == first.shared.end()) return;
    throw Error(Errc::mismatch,
                fmt::format("{} is {} on rank 0 but {} on rank {}; it must be the same on all",
                            shared_settings(settings)[expected - first.shared.begin()].first, *expected, *found, rank),
                {rank});
}

PeerInfo info_of(const ReplacementInfo& replacement) {
    PeerInfo info = PeerInfo::parse(replacement.offers.at(0));
    info.location = deserialize<Location>(replacement.offers.at(location_offer));
    return info;
}

/// A round of start-up, in which the ranks tell each other of their public addresses. All come to the same decision.
std::string decide_on_encryption(const Joined& joined, std::span<const PeerInfo> infos, BootstrapClient& client,
                                 std::span<const InterfaceSelection> selections, const Settings& settings) {
    const std::string own = settings.encrypt ? "" : find_public_address(selections, interfaces_with_roce_ports());
    const Offers addresses = client.exchange(Offer{own});
    const EncryptionFacts facts{
        .setting = settings.encrypt,
        .public_addresses = addresses.offers,
        .has_key = !joined.control.connection->contact().key.empty(),
        .is_one_network = std::ranges::all_of(infos, [](const PeerInfo& info) { return info.location.network == 0; })};
    if (joined.rank >= std::ssize(addresses.offers)) require_fit_replacement(facts, own);
    std::string reason = why_encrypted(facts);
    if (joined.rank == 0 && !reason.empty()) log(LogLevel::info, "data between hosts is encrypted, since " + reason);
    return reason;
}

/// Adds a rail, over TCP alone if its RDMA ports pass nothing. `infos` are those of the ranks with which the job
/// started. Returns whether they all have remote reads on it.
bool connect_rail(Joined& joined, std::span<const PeerInfo> infos, BootstrapClient& client,
                  InterfaceSelection selection, std::size_t& next_round) {
    const auto proof_for = [&, index = joined.rails.size()](int from, int to) {
        return frame_proof(infos.front().frame_key, index, from, to);
    };
    std::unique_ptr<UcxTransport>& rail = joined.rails.emplace_back();
    std::size_t& address_round = joined.address_rounds.emplace_back();
    KeySource key_for;
    if (!joined.encryption_reason.empty()) {
        key_for = [&](int from, int to) {
            return encryption_key(joined.control.connection->contact().key, infos.front().frame_key, address_round,
                                  from, to);
        };
    }
    std::vector<NetworkTraits> traits;
    const auto open = [&] {
        rail.reset();
        address_round = next_round++;
        rail = make_ucx_transport(joined.rank, static_cast<int>(joined.ranks.size()), selection, proof_for, key_for);
        Offers addresses = client.exchange(Offer{rail->address()});
        traits.clear();
        std::ranges::transform(addresses.offers, std::back_inserter(traits), NetworkTraits::of);
        rail->set_addresses(std::move(addresses.offers));
    };
    open();
    if (std::ranges::any_of(traits, &NetworkTraits::has_rdma)) {
        ++next_round;
        if (const std::vector<int> silent = find_unanswered_ranks(*rail, infos, joined.rank, client); !silent.empty()) {
            selection.is_tcp_only = std::ranges::all_of(traits, &NetworkTraits::has_tcp);
            if (joined.rank == silent.front()) warn_of_dead_rdma(silent, selection.is_tcp_only);
            if (selection.is_tcp_only) open();
        }
    }
    joined.rail_devices.push_back(selection.is_tcp_only ? without_rdma_ports(selection.devices) : selection.devices);
    return std::ranges::all_of(traits, &NetworkTraits::has_remote_reads);
}

/// A replacement's own peer info is the last.
void connect_hosts(Joined& joined, const std::vector<PeerInfo>& infos, int first_ranks, BootstrapClient& client,
                   const Settings& settings) {
    const int own = std::min(joined.rank, static_cast<int>(infos.size()) - 1);
    const std::vector<InterfaceSelection> selections = select_interfaces(settings, infos, own);
    if (selections.empty()) return;
    const std::size_t peers =
        std::ranges::count_if(infos, [&](const PeerInfo& info) { return info.location.host != joined.location.host; });
    // Room for all at once, though few may ever be made: UCX 1.13 can abort when it finds none for a caller.
    joined.connection_descriptors = selections.size() * peers * descriptors_per_connection;
    make_room_for_descriptors(fmt::format("rank {}", joined.rank),
                              rank_descriptors + selections.size() * rail_descriptors + joined.connection_descriptors);
    joined.encryption_reason = decide_on_encryption(joined, infos, client, selections, settings);
    bool has_remote_reads = true;
    std::size_t next_round = first_rail_offer;
    for (const InterfaceSelection& selection : selections)
        has_remote_reads &= connect_rail(joined, std::span(infos).first(first_ranks), client, selection, next_round);
    for (Locality& rank : joined.ranks) rank.has_remote_reads = has_remote_reads;
}

/// The ranks that send the host's memory to the newcomers among `members`: all the others on the host, so that a loss
/// among them does no harm. Where there are none, the first newcomer makes it.
template <class IsHere>
std::vector<int> memory_senders_among(const std::vector<int>& members, std::size_t newcomers, IsHere is_here) {
    std::vector<int> memory_senders;
    std::ranges::copy_if(std::span(members).first(members.size() - newcomers), std::back_inserter(memory_senders),
                         is_here);
    if (memory_senders.empty()) memory_senders.push_back(*std::ranges::find_if(members, is_here));
    return ascending(std::move(memory_senders));
}

/// A replacement may have fewer cores than it counts as having.
void make_helpers(Joined& joined, const CoreClaim& claim) {
    const Locality& own = joined.ranks[joined.rank];
    const int threads = std::min(own.threads, share_cores({&claim, 1}).front());
    if (threads > 1) joined.helpers = std::make_unique<Helpers>(threads, own.caches.own);
}

/// `infos` are those of the ranks with which the job started.
void connect_neighbours(Joined& joined, std::span<const PeerInfo> infos, const PeerInfo& own, BootstrapClient& client,
                        WakeupSocket wakeup_socket, const std::vector<int>& memory_senders) {
    const SpareRanks spare{static_cast<int>(infos.size()), static_cast<int>(joined.ranks.size() - infos.size())};
    std::vector<Neighbour> neighbours;
    for (int rank = 0; rank < std::ssize(infos); ++rank) {
        if (joined.ranks[rank].host == joined.ranks[joined.rank].host)
            neighbours.push_back({rank, infos[rank].wakeup_socket});
    }
    const bool stays_alone = neighbours.size() + spare.count == 1 && joined.rank < spare.first;
    if (stays_alone || !joined.location.has_shared_memory) return;
    RingSizing sizing{.is_oversubscribed = joined.ranks[joined.rank].oversubscribed};
    if (!neighbours.empty()) sizing.own_cache = joined.ranks[neighbours.front().rank].caches.own;
    sizing.has_staging =
        std::ranges::any_of(neighbours, [&](const Neighbour& one) { return joined.ranks[one.rank].threads > 1; });
    const bool makes_it = memory_senders.front() == joined.rank;
    const Descriptor memory = makes_it ? make_host_memory(neighbours.size(), spare, sizing)
                                       : client.await_memory(wakeup_socket, memory_senders);
    for (const Neighbour& other : neighbours) {
        if (makes_it && other.rank > joined.rank) wakeup_socket.pass_memory(other.wakeup_socket, memory);
    }
    joined.shm = make_shm_transport(joined.rank, neighbours, std::move(wakeup_socket), memory, spare, sizing,
                                    {joined.helpers.get(), numa_nodes_of(own.cpus)});
}

/// When the job starts, all ranks are new.
std::vector<int> find_memory_senders(const Joined& joined) {
    const Reconfigured& world = joined.world;
    const auto is_here = [&](int rank) {
        const auto found = std::ranges::find(world.replacements, rank, &ReplacementInfo::rank);
        if (found != world.replacements.end()) return info_of(*found).location.host == joined.location.host;
        return joined.ranks[rank].host == joined.ranks[joined.rank].host;
    };
    return memory_senders_among(world.members, world.newcomers > 0 ? world.newcomers : world.members.size(), is_here);
}

void note_unused_tuning(const Joined& joined, const Settings& settings) {
    if (joined.rank != 0 || joined.tuning.empty()) return;
    const SetShape shape = shape_of(view_of_set(joined.world.members, 0, joined.ranks, settings), settings);
    if (find_entry(joined.tuning, shape) == nullptr)
        log_warning(fmt::format("the tuning table has no `{}`, so the whole job keeps the built-in algorithms",
                                shape_text(shape)));
}

/// A program that joins from code may be using the environment on other threads.
EnvironmentUse environment_use(const Placement& placement) noexcept {
    return placement.is_from_code ? EnvironmentUse::read_only : EnvironmentUse::may_change;
}

void make_room_to_join(const Placement& placement) {
    const bool holds_coordinator = placement.rank == 0 && !placement.is_launched;
    const std::size_t need = rank_descriptors + (holds_coordinator ? coordinator_descriptors + placement.size : 0);
    make_room_for_descriptors(
        fmt::format("rank {}{}", placement.rank, holds_coordinator ? ", which holds the coordinator," : ""), need);
}

/// The rounds in which the hosts and their caches are probed. A replacement adds its `own` peer info to `infos`.
void find_topology(Joined& joined, BootstrapClient& client, const Placement& placement, std::vector<PeerInfo>& infos,
                   PeerInfo own, int spare) {
    const HostProbe probe = probe_host(infos, {placement.size, spare});
    locate_ranks(infos, client.exchange(Offer{probe.offer()}).offers);
    joined.location =
        placement.replaces ? locate_replacement(infos, joined.rank, own, probe) : infos.at(joined.rank).location;
    const Offers caches =
        client.exchange(Offer{placement.replaces ? serialize(joined.location)
                                                 : probe_machine(infos, joined.rank, environment_use(placement))});
    joined.topology = JobTopology(infos, probed_caches(infos, caches.offers));
    joined.ranks = joined.topology.first_ranks();
    joined.ranks.resize(infos.size() + spare);
    if (!placement.replaces) return;

    const bool has_one_host = std::ranges::all_of(infos, [](const PeerInfo& info) { return info.location.host == 0; });
    if (has_one_host && joined.location.host != 0) {
        throw Error(Errc::system,
                    "this replacement cannot share memory with the job's ranks, and a job that has "
                    "started on one host has no other transport");
    }
    own.location = joined.location;
    joined.ranks.at(joined.rank) = joined.topology.add_replacement(infos.emplace_back(std::move(own)));
}

/// Returns the peer info of the ranks with which the job started, and then a replacement's own.
std::vector<PeerInfo> exchange_peer_info(Joined& joined, BootstrapClient& client, const Settings& settings,
                                         const Placement& placement, const WakeupSocket& wakeup_socket) {
    Rendezvous rendezvous(placement, settings);
    joined.own_coordinator = rendezvous.take_lease();
    while (true) {
        ControlSetup& control = joined.control = {.connection = rendezvous.connect(), .size = placement.size};
        if (placement.is_launched) control.min_ranks = placement.min_ranks;
        PeerInfo own = PeerInfo::of_this_rank(settings, placement, wakeup_socket.address(),
                                              outward_address_of(control.connection->descriptor()));
        own.has_gpu = joined.gpu_unavailable_reason.empty();
        std::exception_ptr standby_problem;  // is thrown after joining, or the others would wait for this rank in vain
        try {
            if (placement.outlives_coordinator())
                control.standby = open_standby(*control.connection, settings.ports, settings.interfaces);
            if (control.standby) own.standby = control.standby->address;
        } catch (const Error&) {
            standby_problem = std::current_exception();
        }
        try {
            const Join request{placement.rank,           placement.size, settings.liveness,
                               settings.startup_timeout, own.text(),     own.standby};
            std::vector<PeerInfo> infos;
            const Offers answer = client.exchange(request, [&] { rendezvous.require_findable(); });
            rendezvous.note_reached();
            if (!settings.trace.empty()) joined.trace = client.join_trace();
            std::ranges::transform(answer.offers, std::back_inserter(infos), PeerInfo::parse);
            if (standby_problem) std::rethrow_exception(standby_problem);
            control.spare = answer.spare;
            if (control.standby) control.standby->job = fingerprint("standby " + infos.front().frame_key);
            find_topology(joined, client, placement, infos, std::move(own), answer.spare);
            return infos;
        } catch (const Error& error) {
            if (error.code() == Errc::timeout) rendezvous.require_findable();
            if (!rendezvous.retries_joining(error, *control.connection)) throw;
        }
    }
}

}  // namespace

Joined join(const Settings& settings, const Placement& placement) {
    Joined joined;
    joined.rank = placement.rank;
    joined.world = {.successor = world_id, .members = std::vector<int>(placement.size)};
    std::iota(joined.world.members.begin(), joined.world.members.end(), 0);
    joined.gpu_unavailable_reason = why_gpu_unavailable(settings);
    joined.loopback = make_loopback_transport();
    if (placement.is_alone()) {
        require_interfaces(settings);
        joined.tuning = load_tuning(settings);
        joined.ranks = {{.host = 0, .gpu_rank = joined.gpu_unavailable_reason.empty() ? 0 : -1}};
        const CoreClaim claim = own_core_claim(settings);
        joined.ranks.front().threads = share_cores({&claim, 1}).front();
        make_helpers(joined, claim);
        return joined;
    }
    make_room_to_join(placement);
    BootstrapClient client(joined, settings, placement.replaces.has_value());
    WakeupSocket wakeup_socket;
    const std::vector<PeerInfo> infos = exchange_peer_info(joined, client, settings, placement, wakeup_socket);
    require_interfaces(settings);  // not sooner, or the others would wait for this rank in vain
    for (int index = 1; index < std::ssize(infos); ++index)
        require_agreement(infos.front(), infos[index], index < placement.size ? index : joined.rank, settings);
    joined.tuning = infos.front().read_tuning();
    note_unused_tuning(joined, settings);
    connect_hosts(joined, infos, placement.size, client, settings);
    if (placement.replaces) {
        joined.world = client.await_admission();
    } else {
        require_reachable_standbys(infos, joined.rank, joined.control.connection->peer(), settings.startup_timeout);
    }
    const PeerInfo& own = placement.replaces ? infos.back() : infos[joined.rank];
    make_helpers(joined, own.claim);
    connect_neighbours(joined, std::span(infos).first(placement.size), own, client, std::move(wakeup_socket),
                       find_memory_senders(joined));
    if (!placement.replaces) client.await_all_ready();
    joined.add_replacements(joined.world);
    return joined;
}

std::vector<int> Joined::add_replacements(const Reconfigured& admission) {
    std::vector<int> added;
    for (const ReplacementInfo& replacement : admission.replacements) {
        const auto& [other, offers] = replacement;
        if (ranks.at(other).host >= 0) continue;
        const PeerInfo info = info_of(replacement);
        ranks[other] = topology.add_replacement(info);
        ranks[other].has_remote_reads = ranks[rank].has_remote_reads;
        if (ranks[other].host == ranks[rank].host) shm->add_peer({other, info.wakeup_socket});
        for (std::size_t rail = 0; rail < rails.size(); ++rail)
            rails[rail]->set_address(other, offers.at(address_rounds[rail]));
        added.push_back(other);
    }
    const auto is_here = [&](int other) { return ranks[other].host == ranks[rank].host; };
    if (!std::ranges::binary_search(memory_senders_among(admission.members, admission.newcomers, is_here), rank))
        return added;
    for (const int newcomer : std::span(admission.members).last(admission.newcomers)) {
        if (newcomer != rank && is_here(newcomer)) shm->share_memory(newcomer);
    }
    return added;
}

}  // namespace tutti::detail
