#include "actors/join.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "actors/card.hpp"
#include "actors/gpu_use.hpp"
#include "actors/wiring.hpp"
#include "base/text.hpp"
#include "bootstrap/rendezvous.hpp"
#include "transport/shm/loopback_transport.hpp"
#include "transport/shm/shm_transport.hpp"

namespace tutti::detail {

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Open files. docs/clusters.md gives the same formula.
constexpr std::size_t rank_descriptors = 14;
constexpr std::size_t coordinator_descriptors = 6;  // and one for each rank
constexpr std::size_t rail_descriptors = 10;
constexpr std::size_t descriptors_per_connection = 2;  // for a moment, if both ends call at once

/// The start-up's conversation with the coordinator.
class Meeting {
public:
    Meeting(Joined& joined, const Settings& settings)
        : joined_(joined),
          limit_(settings.startup_timeout),
          pulse_(settings.liveness / heartbeats_per_liveness),
          nap_(std::min(pulse_, milliseconds(1000))) {}

    /// Sends this rank's offer, and returns everybody's.
    std::vector<std::string> trade(const Message& offer) {
        joined_.coordinator->send(offer);
        return await<std::vector<std::string>>(-1, "an answer from the coordinator",
                                               [&] { return std::exchange(offers_, {}); });
    }

    Descriptor await_memory(const Doorbell& doorbell, int giver) {
        Clock::time_point next_beat;
        return await<Descriptor>(doorbell.descriptor(), fmt::format("shared memory from rank {}", giver), [&] {
            if (Clock::now() >= next_beat) {
                joined_.coordinator->send(Heartbeat{});
                next_beat = Clock::now() + pulse_;
            }
            Descriptor memory = doorbell.take_handed_over();
            return memory ? std::optional(std::move(memory)) : std::nullopt;
        });
    }

private:
    template <class T, class Attempt>
    T await(int descriptor, std::string_view what, Attempt attempt) {
        // The coordinator keeps the deadline, and names who is missing. This one is for a coordinator that hangs.
        for (milliseconds waited{}; waited < limit_ + std::chrono::seconds(5);) {
            listen();
            if (std::optional<T> result = attempt()) return std::move(*result);
            if (lost_)
                throw Error(Errc::peer_lost, fmt::format("cannot join the job: rank {} {}", lost_->rank, lost_->reason),
                            {lost_->rank});
            const short events = joined_.coordinator->flush() ? POLLIN : POLLIN | POLLOUT;
            std::array<pollfd, 2> watched{{{joined_.coordinator->descriptor(), events, 0}, {descriptor, POLLIN, 0}}};
            const Clock::time_point before = Clock::now();
            ::poll(watched.data(), watched.size(), static_cast<int>(nap_.count()));
            waited += std::min(std::chrono::ceil<milliseconds>(Clock::now() - before), nap_);  // a pause does not count
        }
        throw Error(Errc::timeout, fmt::format("cannot join the job: waited {} for {}", duration_text(limit_), what));
    }

    void listen() {
        while (!offers_) {
            std::optional<Message> message = joined_.coordinator->receive();
            if (!message) return;
            if (const auto* refused = std::get_if<Refused>(&*message)) {
                throw Error(refused->fault.code, refused->fault.message, refused->fault.ranks);
            }
            if (auto* offers = std::get_if<Offers>(&*message)) {
                offers_ = std::move(offers->offers);
                return;
            }
            // A rank that is through with its start-up may have gone on, and even have left.
            if (const auto* gone = std::get_if<Gone>(&*message); gone != nullptr && !gone->left && !lost_)
                lost_ = *gone;
            joined_.news.push_back(std::move(*message));
        }
    }

    Joined& joined_;
    milliseconds limit_;
    milliseconds pulse_;
    milliseconds nap_;
    std::optional<std::vector<std::string>> offers_;
    std::optional<Gone> lost_;
};

void require_agreement(const std::vector<Card>& cards, const Settings& settings) {
    for (int rank = 1; rank < std::ssize(cards); ++rank) {
        const auto [first, other] = std::ranges::mismatch(cards[0].shared, cards[rank].shared);
        if (first == cards[0].shared.end()) continue;
        throw Error(Errc::mismatch,
                    fmt::format("{} is {} on rank 0 but {} on rank {}; it must be the same on all",
                                shared_settings(settings)[first - cards[0].shared.begin()].first, *first, *other, rank),
                    {rank});
    }
}

std::vector<Whereabouts> locate(const std::vector<Card>& cards) {
    struct Machine {
        std::size_t ranks = 0;
        std::set<int> cpus;
    };
    std::map<std::string, Machine> machines;
    for (const Card& card : cards) {
        ++machines[card.machine].ranks;
        machines[card.machine].cpus.insert(card.cpus.begin(), card.cpus.end());
    }
    std::map<std::string, int> hosts;
    std::map<std::string, std::pair<int, int>> networks;  // their numbers, and how many seats each has given out
    std::vector<Whereabouts> ranks;
    for (const Card& card : cards) {
        auto& [network, seats] = networks.try_emplace(card.network, static_cast<int>(networks.size()), 0).first->second;
        const int host = hosts.try_emplace(card.host, static_cast<int>(hosts.size())).first->second;
        ranks.push_back({host, machines[card.machine].ranks > machines[card.machine].cpus.size(), network,
                         card.has_gpu ? seats++ : -1});
    }
    return ranks;
}

void connect_hosts(Joined& joined, const std::vector<Card>& cards, Meeting& meeting, const Settings& settings) {
    const std::vector<UcxWiring> wirings = choose_wirings(settings, cards, joined.rank);
    if (wirings.empty()) return;
    const std::size_t peers = cards.size() - std::ranges::count(cards, cards[joined.rank].host, &Card::host);
    // Room for all at once, though few may ever be made: UCX 1.13 can abort when it finds none for a caller.
    joined.connection_descriptors = wirings.size() * peers * descriptors_per_connection;
    make_room_for_descriptors(fmt::format("rank {}", joined.rank),
                              rank_descriptors + wirings.size() * rail_descriptors + joined.connection_descriptors);
    for (const UcxWiring& wiring : wirings) {
        const auto& rail =
            joined.rails.emplace_back(make_ucx_transport(joined.rank, static_cast<int>(cards.size()), wiring));
        rail->set_addresses(meeting.trade(Offer{rail->address()}));
    }
}

void connect_neighbours(Joined& joined, const std::vector<Card>& cards, Meeting& meeting, Doorbell doorbell) {
    std::vector<Neighbour> neighbours;
    for (int rank = 0; rank < std::ssize(cards); ++rank) {
        if (joined.ranks[rank].host == joined.ranks[joined.rank].host)
            neighbours.push_back({rank, cards[rank].doorbell});
    }
    if (neighbours.size() == 1) return;
    Descriptor memory;
    if (neighbours.front().rank == joined.rank) {
        memory = make_host_memory(neighbours.size());
        for (const Neighbour& other : std::span(neighbours).subspan(1)) doorbell.hand_over(other.doorbell, memory);
    } else {
        memory = meeting.await_memory(doorbell, neighbours.front().rank);
    }
    joined.shm = make_shm_transport(joined.rank, neighbours, std::move(doorbell), memory);
}

void make_room_to_join(const Placement& placement) {
    const bool holds_coordinator = placement.rank == 0 && !placement.is_launched;
    const std::size_t need = rank_descriptors + (holds_coordinator ? coordinator_descriptors + placement.size : 0);
    make_room_for_descriptors(
        fmt::format("rank {}{}", placement.rank, holds_coordinator ? ", which holds the coordinator," : ""), need);
}

std::vector<Card> trade_cards(Joined& joined, Meeting& meeting, const Settings& settings, const Placement& placement,
                              const Doorbell& doorbell) {
    const Directions directions = find_coordinator(placement, settings);
    while (true) {
        joined.coordinator = Connection::reach(directions, settings.startup_timeout);
        Card own = Card::of_this_rank(settings, placement, doorbell.address(),
                                      outward_address_of(joined.coordinator->descriptor()));
        own.has_gpu = joined.gpu_obstacle.empty();
        try {
            const Join request{placement.rank, placement.size, settings.liveness, settings.startup_timeout, own.text()};
            std::vector<Card> cards;
            std::ranges::transform(meeting.trade(request), std::back_inserter(cards), Card::parse);
            note_coordinator_reached();
            return cards;
        } catch (const Error& error) {
            // That was the coordinator of a script's previous program, and it has stopped listening.
            if (error.code() != Errc::closed || directions.has_started) throw;
        }
    }
}

}  // namespace

Joined join(const Settings& settings, const Placement& placement) {
    Joined joined;
    joined.rank = placement.rank;
    joined.gpu_obstacle = find_gpu_obstacle(settings);
    joined.loopback = make_loopback_transport();
    if (placement.is_alone()) {
        require_interfaces(settings);
        joined.ranks = {{.seat = joined.gpu_obstacle.empty() ? 0 : -1}};
        if (joined.gpu_obstacle.empty()) gpu::prepare_environment(settings.interfaces);
        return joined;
    }
    make_room_to_join(placement);
    Meeting meeting(joined, settings);
    Doorbell doorbell;
    const std::vector<Card> cards = trade_cards(joined, meeting, settings, placement, doorbell);
    require_interfaces(settings);  // not sooner, or the others would wait for this rank in vain
    require_agreement(cards, settings);
    joined.ranks = locate(cards);
    if (joined.gpu_obstacle.empty()) gpu::prepare_environment(nccl_interfaces(settings, cards));
    connect_hosts(joined, cards, meeting, settings);
    connect_neighbours(joined, cards, meeting, std::move(doorbell));
    return joined;
}

}  // namespace tutti::detail
