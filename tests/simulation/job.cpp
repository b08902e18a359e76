#include "job.hpp"

#include "node.hpp"

namespace tutti::detail::simulation {

Job::Job(const Scenario& chosen, bool logs)
    : scenario(chosen),
      timeline(logs),
      checker(scenario, timeline),
      network(scenario, timeline, checker, [this](int rank, Time time) { nodes_[rank]->wake(time); }),
      sockets(scenario, timeline),
      first_coordinator(*this, scenario.coordinator == CoordinatorIn::rank_zero ? 0 : Sockets::launcher, {}),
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
        if (scenario.has_standbys() && !has_started()) return inject();
        timeline.note(victim, "is disrupted");
        switch (scenario.disruption) {
        case Disruption::short_freeze:
        case Disruption::long_freeze: return freeze(victim, scenario.pause);
        case Disruption::host_cut_off: return cut_off_host();
        case Disruption::coordinator_cut_off: return cut_from_coordinator();
        case Disruption::hosts_partitioned: return partition_hosts();
        case Disruption::pair_partitioned: return network.partition(victim, scenario.second_victim);
        case Disruption::first_host_death:
            if (scenario.spare == 0) return kill_first_host();
            timeline.after(random_.up_to(random_.among<Time>({20 * scenario.message_delay, 200ms})),
                           [this] { kill_first_host(); });
            return kill(victim);
        case Disruption::several_faults:
            for (int rank = 0; rank < std::ssize(nodes_); ++rank) checker.note_doubt(rank);
            return add_fault(random_.between(1, 4));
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
        if (nodes_[rank]->is_running()) freeze(rank, scenario.pause);
    });
}

/// A loss of the coordinator during start-up fails the start-up, which is not simulated.
bool Job::has_started() const {
    return std::ranges::all_of(std::span(nodes_).first(scenario.size), &Node::has_started);
}

bool Job::survives_step(int process) {
    const std::optional<TimedDeath>& death = scenario.timed_death;
    if (death && death->rank == process && has_started() && steps_++ == death->turn) kill(process);
    return !sockets.has_ended(process);
}

void Job::on_ended(int rank) {
    if (first_coordinator.process() == rank) first_coordinator.close();
    // The launcher may see a process end before the coordinator sees its socket close, but reads that socket first.
    if (first_coordinator.process() != Sockets::launcher) return;
    const auto notice = std::make_shared<Sockets::Stream>(
        Sockets::Stream{rank, Sockets::launcher, timeline.now() + scenario.message_delay});
    sockets.write(notice, [this, rank] { first_coordinator.lose({rank, "has ended"}); });
}

Server& Job::standby_of(int rank) { return nodes_[rank]->standby(); }

void Job::kill_first_host() {
    sockets.end(Sockets::launcher);
    first_coordinator.close();
    for (int rank = 0; rank < std::ssize(nodes_); ++rank) {
        if (rank >= scenario.size) checker.note_doubt(rank);  // one that is not admitted yet ends with the launcher
        if (scenario.hosts[rank] == scenario.hosts[0]) kill(rank);
    }
}

void Job::add_fault(int more) {
    const Time liveness = scenario.settings.liveness;
    const auto any_span = [&] {
        return random_.up_to(random_.among<Time>({10 * scenario.message_delay, 3 * liveness}));
    };
    const auto lowest = std::ranges::find_if(nodes_, &Node::is_running);
    const int rank = random_.one_in(2) && lowest != nodes_.end() ? static_cast<int>(lowest - nodes_.begin())
                                                                 : random_.below(scenario.size);
    const int fault = random_.below(6);
    if (fault == 0 && rank == 0 && scenario.coordinator != CoordinatorIn::rank_zero) {
        kill_first_host();
    } else if (fault <= 1) {
        kill(rank);
    } else if (fault == 2) {
        freeze(rank, any_span());
    } else {
        // Two sides, or just one pair of hosts.
        const std::uint64_t side = fault == 3 ? 1U << scenario.hosts[rank] : random_.word();
        const int only_other = fault == 3 ? scenario.hosts[random_.below(scenario.size)] : -1;
        const bool cuts_data = random_.one_in(2);
        for (int one = 0; one < scenario.size; ++one) {
            for (int other = 0; other < scenario.size; ++other) {
                const int host = scenario.hosts[one];
                const int other_host = scenario.hosts[other];
                if ((side >> host & 1) == 0 || (side >> other_host & 1) != 0) continue;
                if (only_other >= 0 && other_host != only_other) continue;
                timeline.note(one, "is cut from rank {}", other);
                sockets.cut(host, other_host);
                if (cuts_data) network.partition(one, other);
            }
        }
        if (random_.one_in(2))
            timeline.after(any_span(), [this] {
                timeline.note(-1, "heals");
                sockets.heal();
            });
    }
    if (more > 0) timeline.after(any_span(), [this, more] { add_fault(more - 1); });
}

void Job::kill(int rank) {
    if (!nodes_[rank]->is_running()) return;
    timeline.note(rank, "dies");
    checker.note_death(rank);
    nodes_[rank]->end();
    if (const int replacement = scenario.size + deaths_++; replacement < std::ssize(nodes_)) {
        timeline.after(random_.up_to(random_.among<Time>({100us, 200ms})), [this, replacement] {
            if (!sockets.has_ended(Sockets::launcher)) nodes_[replacement]->start();
        });
    }
}

void Job::freeze(int rank, Time span) {
    timeline.note(rank, "freezes for {} us", span.count());
    checker.note_freeze(rank);
    if (scenario.disruption != Disruption::short_freeze) checker.note_silence({rank});
    nodes_[rank]->set_frozen(true);
    timeline.after(span, [this, rank] { nodes_[rank]->set_frozen(false); });
}

void Job::cut_off_host() {
    partition_hosts();
    if (!scenario.has_standbys()) return cut_from_coordinator();
    std::vector<int> inside;
    for (int rank = 0; rank < scenario.size; ++rank) {
        if (scenario.hosts[rank] == scenario.hosts[scenario.victim]) {
            inside.push_back(rank);
        } else {
            sockets.cut(scenario.hosts[rank], scenario.hosts[scenario.victim]);
        }
    }
    checker.note_silence(inside);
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
    sockets.cut(scenario.hosts[scenario.victim], scenario.launchers_host());
    for (int rank = 0; rank < scenario.size; ++rank) {
        if (scenario.hosts[rank] == scenario.hosts[scenario.victim]) checker.note_silence({rank});
    }
}

}  // namespace tutti::detail::simulation
