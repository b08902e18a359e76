#include "network.hpp"

#include <array>
#include <cstring>

#include "work.hpp"

namespace tutti::detail::simulation {

/// Inside a host it reads only from the peers that it is asked for, as the rings do. Between hosts it reads from all.
class Network::Port final : public Transport {
public:
    Port(Network& network, int rank, int rail, bool is_local)
        : network_(network),
          rank_(rank),
          rail_(rail),
          is_local_(is_local),
          zero_copy_(rank, network.exposed_, network.checker_, network.random_),
          remote_reads_(rank, network.exposed_by_rail_[rail], network.checker_, network.random_,
                        [this] { return schedule_read(); }) {
        for (int peer = 0; peer < network.ranks_; ++peer) {
            if (network.are_neighbours(rank, peer) == is_local) peers_.push_back(peer);
        }
    }

    std::string_view name() const override { return "simulated"; }
    std::size_t max_payload() const override { return network_.scenario_.max_payload; }
    bool prefers_cross_memory(int /*peer*/) override { return is_local_ && network_.scenario_.has_cross_memory_attach; }
    ZeroCopy* zero_copy() override { return is_local_ && network_.scenario_.has_mapped_ranges ? &zero_copy_ : nullptr; }
    RemoteReads* remote_reads() override {
        return !is_local_ && network_.scenario_.has_remote_reads ? &remote_reads_ : nullptr;
    }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        constexpr std::array poisoned{poison, poison};
        network_.checker_.require(payload.size() <= max_payload(), rank_, "sent too large a frame");
        network_.checker_.require(
            payload.size() < sizeof poisoned || std::memcmp(payload.data(), poisoned.data(), sizeof poisoned) != 0,
            rank_, "sent from a buffer whose operation had ended");
        Wire& wire = to(peer);
        if (wire.is_dropped) return true;
        wire.has_refused = wire.frames.size() >= network_.scenario_.room;
        if (wire.has_refused) return false;

        Random& random = network_.random_;
        Time arrival = wire.is_partitioned ? never : now() + random.up_to(random.one_in(300) ? 10ms : frame_delay());
        if (!wire.frames.empty()) arrival = std::max(arrival, wire.frames.back().arrival);
        wire.frames.push_back({arrival, header, {payload.begin(), payload.end()}});
        if (arrival != never) network_.wake_(peer, arrival);
        return true;
    }

    bool poll(std::span<const int> peers, FrameSink& sink) override {
        const auto reaches = [&](int peer) { return !to(peer).is_partitioned && !network_.is_halted_[peer]; };
        bool has_moved = remote_reads_.poll(now(), reaches, sink);
        for (const int peer : peers_) {
            Wire& wire = network_.wire(rail_, peer, rank_);
            wire.is_asked &= !wire.frames.empty();
            if (is_local_ && !wire.is_asked && !has_rank(peers, peer)) continue;
            if (!wire.frames.empty() && wire.frames.front().arrival <= now()) {
                const Frame frame = std::move(wire.frames.front());
                pop(peer);
                sink.on_frame(peer, frame.header, frame.payload);
                has_moved = true;
            }
            if (to(peer).breaks <= now() && !std::exchange(to(peer).is_dropped, true)) {
                network_.timeline_.note(rank_, "finds its connection to rank {} broken", peer);
                sink.on_broken(peer, "the connection was reset");
                has_moved = true;
            }
        }
        return has_moved;
    }

    FrameView peek(int peer) override {
        const std::vector<Frame>& frames = network_.wire(rail_, peer, rank_).frames;
        if (!is_local_ || frames.empty() || frames.front().arrival > now()) return {};
        return {&frames.front().header, frames.front().payload};
    }

    void pop(int peer) override {
        Wire& wire = network_.wire(rail_, peer, rank_);
        wire.frames.erase(wire.frames.begin());
        if (std::exchange(wire.has_refused, false)) network_.wake_(peer, now());
    }

    void ask_to_poll(int peer) override { to(peer).is_asked = true; }
    bool busy() const override { return false; }
    bool arm(std::span<const int> /*peers*/) override { return false; }
    void disarm() override {}
    int descriptor() const override { return -1; }

    bool flush() override {
        return std::ranges::all_of(peers_, [&](int peer) {
            const Wire& wire = to(peer);
            return wire.is_dropped || wire.frames.empty() || wire.frames.back().arrival <= now();
        });
    }

    bool ping(int peer) override {
        Wire& wire = to(peer);
        const bool is_open = is_local_ || (!wire.is_partitioned && !network_.is_halted_[peer]);
        return !std::exchange(wire.awaits_echo, !is_open) || is_open;
    }

    void forget(int peer) override { to(peer).is_dropped = true; }

private:
    Wire& to(int peer) { return network_.wire(rail_, rank_, peer); }
    Time now() const { return network_.timeline_.now(); }
    Time frame_delay() const { return network_.scenario_.frame_delay; }

    Time schedule_read() {
        const Time end = now() + network_.random_.up_to(network_.random_.one_in(30) ? 10ms : 4 * frame_delay());
        network_.wake_(rank_, end);
        return end;
    }

    Network& network_;
    int rank_;
    int rail_;
    bool is_local_;
    SimulatedZeroCopy zero_copy_;
    SimulatedRemoteReads remote_reads_;
    std::vector<int> peers_;
};

Network::Network(const Scenario& scenario, Timeline& timeline, Checker& checker, std::function<void(int, Time)> wake)
    : scenario_(scenario),
      timeline_(timeline),
      checker_(checker),
      wake_(std::move(wake)),
      random_(mix(scenario.seed, 'n')),
      ranks_(scenario.size + scenario.spare),
      wires_(scenario.rails * ranks_ * ranks_),
      exposed_by_rail_(scenario.rails),
      is_halted_(ranks_) {
    for (int rank = 0; rank < ranks_; ++rank) {
        ports_.push_back(std::make_unique<Port>(*this, rank, 0, true));
        for (int rail = 0; rail < scenario.rails; ++rail)
            ports_.push_back(std::make_unique<Port>(*this, rank, rail, false));
    }
}

Network::~Network() = default;

std::vector<Transport*> Network::transports(int rank, int peer) {
    const int first = rank * (scenario_.rails + 1);
    std::vector<Transport*> ways(scenario_.rails);
    if (are_neighbours(rank, peer)) {
        ways.front() = ports_[first].get();
    } else {
        for (int rail = 0; rail < scenario_.rails; ++rail) ways[rail] = ports_[first + 1 + rail].get();
    }
    return ways;
}

void Network::end_process(int rank) {
    is_halted_[rank] = true;
    for (int peer = 0; peer < ranks_; ++peer) {
        for (int rail = 0; rail < scenario_.rails && !are_neighbours(rank, peer); ++rail) {
            sever(rail, rank, peer, random_.among({0, 1, 3, 1000}));
            report_broken_connection(rail, peer, rank);
        }
    }
}

void Network::partition(int one, int other) {
    for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
        checker_.note_partition(from);
        for (int rail = 0; rail < scenario_.rails; ++rail) {
            wire(rail, from, to).is_partitioned = true;
            sever(rail, from, to, 0);
            if (random_.one_in(4)) report_broken_connection(rail, from, to);
        }
    }
}

void Network::sever(int rail, int from, int to, std::size_t frames_spared) {
    std::size_t on_their_way = 0;
    for (Frame& frame : wire(rail, from, to).frames) {
        if (frame.arrival > timeline_.now() && ++on_their_way > frames_spared) frame.arrival = never;
    }
}

/// Early, late or never.
void Network::report_broken_connection(int rail, int from, int to) {
    if (random_.one_in(3)) return;
    Time& breaks = wire(rail, from, to).breaks;
    breaks = std::min(breaks, timeline_.now() + random_.up_to(random_.among<Time>({50us, 2s})));
    wake_(from, breaks);
}

}  // namespace tutti::detail::simulation
