#include "job.hpp"

#include "node.hpp"

namespace tutti::detail::simulation {

Job::Job(const Scenario& chosen, bool logs)
    : scenario(chosen),
      timeline(logs),
      checker(scenario, timeline),
      network(scenario, timeline, checker, [this](int rank, Time time) { nodes_[rank]->wake(time); }),
      control(scenario, timeline, checker, [this](int rank, const Message& message) { nodes_[rank]->post(message); }),
      random_(mix(scenario.seed, 'j')) {
    for (int rank = 0; rank < scenario.size + scenario.spare; ++rank)
        nodes_.push_back(std::make_unique<Node>(*this, rank));
}

Job::~Job() = default;

std::string Job::run() {
    // Far below the operations' own deadline, which therefore hides no hang.
    constexpr Time longest_run = 100s;
    constexpr int most_events = 20'000'000;
    for (int rank = 0; rank < scenario.size; ++rank) nodes_[rank]->start();
    for (int events = 0; checker.violation().empty(); ++events) {
        const auto running = std::ranges::find_if(nodes_, &Node::is_running);
        if (running == nodes_.end()) break;
        checker.require(timeline.advance() && timeline.now() < longest_run && events < most_events,
                        static_cast<int>(running - nodes_.begin()), "hangs");
    }
    checker.check_run();
    return checker.violation();
}

void Job::inject() {
    timeline.after(random_.up_to(random_.among({1, 10}) * scenario.frame_delay), [this] {
        const int victim = scenario.victim;
        if (!nodes_[victim]->is_running()) return;
        timeline.note(victim, "is disrupted");
        switch (scenario.disruption) {
        case Disruption::short_freeze:
        case Disruption::long_freeze: return freeze(victim);
        case Disruption::host_cut_off: partition_hosts(); return cut_from_coordinator();
        case Disruption::coordinator_cut_off: return cut_from_coordinator();
        case Disruption::hosts_partitioned: return partition_hosts();
        case Disruption::pair_partitioned: return network.partition(victim, scenario.second_victim);
        default: kill(victim);
        }
        if (scenario.second_victim < 0 || scenario.disrupts_shrink()) return;
        timeline.after(random_.up_to(random_.among<Time>({0us, 8 * scenario.message_delay, 100ms})),
                       [this] { kill(scenario.second_victim); });
    });
}

void Job::on_shrink(int rank) {
    if (!scenario.disrupts_shrink() || rank != scenario.second_victim || std::exchange(has_second_disruption_, true))
        return;
    timeline.after(random_.up_to(3 * scenario.message_delay), [this, rank] {
        if (scenario.disruption == Disruption::death_in_shrink) return kill(rank);
        if (nodes_[rank]->is_running()) freeze(rank);
    });
}

void Job::kill(int rank) {
    if (!nodes_[rank]->is_running()) return;
    timeline.note(rank, "dies");
    checker.note_loss(rank, 1s);
    nodes_[rank]->end();
    if (const int replacement = scenario.size + deaths_++; replacement < std::ssize(nodes_)) {
        timeline.after(random_.up_to(random_.among<Time>({100us, 200ms})),
                       [this, replacement] { nodes_[replacement]->start(); });
    }
}

void Job::freeze(int rank) {
    checker.note_freeze(rank);
    if (scenario.disruption != Disruption::short_freeze) checker.note_loss(rank, scenario.settings.liveness + 1s);
    nodes_[rank]->set_frozen(true);
    timeline.after(scenario.pause, [this, rank] { nodes_[rank]->set_frozen(false); });
}

void Job::partition_hosts() {
    const int host = scenario.hosts[scenario.victim];
    for (int inside = 0; inside < scenario.size; ++inside) {
        for (int outside = 0; outside < scenario.size; ++outside) {
            if (scenario.hosts[inside] == host && scenario.hosts[outside] != host) network.partition(inside, outside);
        }
    }
}

void Job::cut_from_coordinator() {
    for (int rank = 0; rank < scenario.size; ++rank) {
        if (scenario.hosts[rank] != scenario.hosts[scenario.victim]) continue;
        checker.note_loss(rank, scenario.settings.liveness + 1s);
        control.cut(rank);
    }
}

}  // namespace tutti::detail::simulation
