#include "cluster_model.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <stdexcept>
#include <vector>

#include "collectives/engine/plan.hpp"
#include "collectives/operations/plain_arguments.hpp"

namespace benchmark {
namespace {

using namespace tutti::detail;

constexpr std::size_t segments_in_flight = 4;

/// Something that serves one user at a time.
struct Resource {
    /// Returns when the turn ends.
    double take_turn(double earliest, double duration) { return free_at = std::max(free_at, earliest) + duration; }

    double free_at = 0;
};

struct Host {
    Resource outbound;
    Resource inbound;
};

struct Rank {
    /// One segment after another.
    struct Slot {
        std::size_t segment = 0;
        Plan plan;
        std::size_t next_step = 0;
        int unfinished = 0;
    };

    using Envelope = std::pair<int, std::uint32_t>;  // the sender, and `PlanStep::step`

    Schedule schedule;
    int host = 0;
    Resource core;
    std::vector<Slot> slots;
    std::map<Envelope, Slot*> unmatched;  ///< Posted receives; null for a message that has come first.
};

class Simulation {
public:
    Simulation(const Cluster& cluster, const Topology& topology, const Algorithm& algorithm, std::size_t bytes)
        : cluster_(cluster),
          topology_(topology),
          arguments_(whole_arguments(algorithm.collective, {.element_size = sizeof(float)}, bytes / sizeof(float))),
          hosts_(topology.groups.size()),
          ranks_(topology.size),
          members_(topology.size) {
        std::iota(members_.begin(), members_.end(), 0);
        for (int host = 0; host < std::ssize(hosts_); ++host) {
            for (const int rank : topology.groups[host]) {
                ranks_[rank].host = host;
                ranks_[rank].schedule = build_schedule(algorithm, {topology, rank}, false);
            }
        }
    }

    double run() {
        for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
            ranks_[rank].slots.resize(std::min(segmentation_of(rank).segment_count, segments_in_flight));
            for (std::size_t segment = 0; Rank::Slot & slot : ranks_[rank].slots) begin_segment(rank, slot, segment++);
        }
        while (!events_.empty()) {
            const Event event = events_.top();
            events_.pop();
            now_ = event.time;
            if (event.slot == nullptr) {
                match(event.rank, event.envelope, event.bytes, nullptr);
            } else if (--event.slot->unfinished == 0) {
                begin_round(event.rank, *event.slot);
            }
        }
        if (running_ > 0) throw std::logic_error("the simulated ranks wait for each other");
        return now_;
    }

private:
    /// The end of one of `slot`'s steps, or without one, the arrival of a message.
    struct Event {
        double time;
        int rank;
        Rank::Slot* slot;
        Rank::Envelope envelope{};
        std::size_t bytes = 0;

        bool operator<(const Event& other) const { return time > other.time; }
    };

    Segmentation segmentation_of(int rank) const { return {arguments_, ranks_[rank].schedule, topology_, members_}; }
    bool crosses(int rank, int peer) const { return peer >= 0 && ranks_[rank].host != ranks_[peer].host; }

    void begin_segment(int rank, Rank::Slot& slot, std::size_t segment) {
        if (segment >= segmentation_of(rank).segment_count) return;
        slot.segment = segment;
        slot.plan.assign(segmentation_of(rank), segment);
        slot.next_step = 0;
        ++running_;
        begin_round(rank, slot);
    }

    void begin_round(int rank, Rank::Slot& slot) {
        const std::vector<PlanStep>& steps = slot.plan.steps;
        if (slot.next_step == steps.size()) {
            --running_;
            return begin_segment(rank, slot, slot.segment + segments_in_flight);
        }
        do {
            ++slot.unfinished;
            begin_step(rank, slot, steps[slot.next_step++]);
        } while (slot.next_step < steps.size() && steps[slot.next_step].after != PlanStep::After::all);
    }

    void begin_step(int rank, Rank::Slot& slot, const PlanStep& step) {
        if (step.peer < 0) {
            events_.push(
                {work(rank, step.peer, step.size * (is_reduction(step.action) ? sizeof(float) : 1)), rank, &slot});
            return;
        }
        if (step.action != Action::send) return match(rank, {step.peer, step.step}, step.size, &slot);

        double sent = work(rank, step.peer, step.size);
        double arrives = sent + cluster_.memory_latency;
        if (crosses(rank, step.peer)) {
            const double on_the_wire = static_cast<double>(step.size) / cluster_.link_bytes_a_second;
            sent = hosts_[ranks_[rank].host].outbound.take_turn(sent, on_the_wire);
            arrives = hosts_[ranks_[step.peer].host].inbound.take_turn(sent - on_the_wire + cluster_.link_latency,
                                                                       on_the_wire);
        }
        events_.push({sent, rank, &slot});
        events_.push({arrives, step.peer, nullptr, {rank, step.step}, step.size});
    }

    /// Takes a posted receive, or without `slot`, an arrival. The second of the two ends the step.
    void match(int rank, Rank::Envelope envelope, std::size_t bytes, Rank::Slot* slot) {
        const auto [entry, is_first] = ranks_[rank].unmatched.try_emplace(envelope, slot);
        if (is_first) return;
        events_.push({work(rank, envelope.first, bytes), rank, slot != nullptr ? slot : entry->second});
        ranks_[rank].unmatched.erase(entry);
    }

    double work(int rank, int peer, std::size_t bytes) {
        const double cost = crosses(rank, peer) ? cluster_.link_message_cost : cluster_.memory_message_cost;
        return ranks_[rank].core.take_turn(now_, cost + static_cast<double>(bytes) / cluster_.core_bytes_a_second);
    }

    const Cluster& cluster_;
    const Topology& topology_;
    CollectiveArguments arguments_;
    std::vector<Host> hosts_;
    std::vector<Rank> ranks_;
    std::vector<int> members_;
    std::priority_queue<Event> events_;
    double now_ = 0;
    std::size_t running_ = 0;  // segments
};

}  // namespace

double simulate(const Cluster& cluster, const Topology& topology, const Algorithm& algorithm, std::size_t bytes) {
    return Simulation(cluster, topology, algorithm, bytes).run();
}

}  // namespace benchmark
