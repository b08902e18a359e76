#include "job.hpp"

#include "node.hpp"

namespace tutti::detail::simulation {

Job::Job(const Scenario& chosen, bool logs)
    : scenario(chosen),
      timeline(logs),
      referee(scenario, timeline),
      network(scenario, timeline, referee, [this](int rank, Time time) { nodes_[rank]->wake(time); }),
      control(scenario, timeline, referee, [this](int rank, const Message& message) { nodes_[rank]->post(message); }),
      dice_(mix(scenario.seed, 'j')) {
    for (int rank = 0; rank < scenario.size + scenario.spare; ++rank)
        nodes_.push_back(std::make_unique<Node>(*this, rank));
}

Job::~Job() = default;

std::string Job::run() {
    // Far below the operations' own deadline, which therefore hides no hang.
    constexpr Time longest_run = 100s;
    constexpr int most_events = 20'000'000;
    for (int rank = 0; rank < scenario.size; ++rank) nodes_[rank]->start();
    for (int events = 0; referee.violation().empty(); ++events) {
        const auto running = std::ranges::find_if(nodes_, &Node::is_running);
        if (running == nodes_.end()) break;
        referee.require(timeline.advance() && timeline.now() < longest_run && events < most_events,
                        static_cast<int>(running - nodes_.begin()), "hangs");
    }
    referee.judge_run();
    return referee.violation();
}

void Job::strike() {
    timeline.after(dice_.up_to(dice_.among({1, 10}) * scenario.frame_delay), [this] {
        const int victim = scenario.victim;
        if (!nodes_[victim]->is_running()) return;
        timeline.note(victim, "meets its mishap");
        switch (scenario.mishap) {
        case Mishap::short_freeze:
        case Mishap::long_freeze: return freeze(victim);
        case Mishap::host_cut_off: part_hosts(); return cut_from_coordinator();
        case Mishap::coordinator_cut_off: return cut_from_coordinator();
        case Mishap::hosts_parted: return part_hosts();
        case Mishap::pair_parted: return network.part(victim, scenario.second_victim);
        default: kill(victim);
        }
        if (scenario.second_victim < 0 || scenario.strikes_in_shrink()) return;
        timeline.after(dice_.up_to(dice_.among<Time>({0us, 8 * scenario.message_delay, 100ms})),
                       [this] { kill(scenario.second_victim); });
    });
}

void Job::on_shrink(int rank) {
    if (!scenario.strikes_in_shrink() || rank != scenario.second_victim || std::exchange(has_struck_twice_, true))
        return;
    timeline.after(dice_.up_to(3 * scenario.message_delay), [this, rank] {
        if (scenario.mishap == Mishap::death_in_shrink) return kill(rank);
        if (nodes_[rank]->is_running()) freeze(rank);
    });
}

void Job::kill(int rank) {
    if (!nodes_[rank]->is_running()) return;
    timeline.note(rank, "dies");
    referee.note_loss(rank, 1s);
    nodes_[rank]->end();
    if (const int replacement = scenario.size + deaths_++; replacement < std::ssize(nodes_)) {
        timeline.after(dice_.up_to(dice_.among<Time>({100us, 200ms})),
                       [this, replacement] { nodes_[replacement]->start(); });
    }
}

void Job::freeze(int rank) {
    referee.note_freeze(rank);
    if (scenario.mishap != Mishap::short_freeze) referee.note_loss(rank, scenario.settings.liveness + 1s);
    nodes_[rank]->set_frozen(true);
    timeline.after(scenario.pause, [this, rank] { nodes_[rank]->set_frozen(false); });
}

void Job::part_hosts() {
    const int host = scenario.hosts[scenario.victim];
    for (int inside = 0; inside < scenario.size; ++inside) {
        for (int outside = 0; outside < scenario.size; ++outside) {
            if (scenario.hosts[inside] == host && scenario.hosts[outside] != host) network.part(inside, outside);
        }
    }
}

void Job::cut_from_coordinator() {
    for (int rank = 0; rank < scenario.size; ++rank) {
        if (scenario.hosts[rank] != scenario.hosts[scenario.victim]) continue;
        referee.note_loss(rank, scenario.settings.liveness + 1s);
        control.cut(rank);
    }
}

}  // namespace tutti::detail::simulation
