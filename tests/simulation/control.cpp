#include "control.hpp"

namespace tutti::detail::simulation {

Control::Control(const Scenario& scenario, Timeline& timeline, Checker& checker,
                 std::function<void(int, const Message&)> deliver)
    : scenario_(scenario),
      timeline_(timeline),
      checker_(checker),
      deliver_(std::move(deliver)),
      random_(mix(scenario.seed, 'c')),
      coordinator_(scenario.size, scenario.spare),
      links_(scenario.size + scenario.spare) {}

Time Control::next_arrival(Time& last) {
    return last = std::max(last, timeline_.now() + random_.up_to(scenario_.message_delay));
}

void Control::send(int rank, const Message& message) {
    if (links_[rank].is_cut) return;
    timeline_.at(next_arrival(links_[rank].last_up), [this, rank, message] {
        if (links_[rank].is_dismissed) return;
        if (std::holds_alternative<Heartbeat>(message)) answer(rank, message);
        coordinator_.receive(rank, message, timeline_.now());
        apply_effects();
    });
}

void Control::end_process(int rank) {
    if (links_[rank].is_cut) return;
    timeline_.at(next_arrival(links_[rank].last_up), [this, rank] {
        if (random_.one_in(2)) coordinator_.process_ended(rank, "has ended", timeline_.now());
        coordinator_.disconnect(rank, timeline_.now());
        apply_effects();
    });
}

void Control::answer(int rank, const Message& message) {
    Line& link = links_[rank];
    if (link.is_cut || link.is_dismissed) return;
    link.is_dismissed = std::holds_alternative<Refused>(message) || std::holds_alternative<LeaveAck>(message);
    timeline_.at(next_arrival(link.last_down), [this, rank, message] { deliver_(rank, message); });
}

void Control::apply_effects() {
    const Effects effects = coordinator_.take_effects();
    for (const Eviction& eviction : effects.evictions) {
        timeline_.note(eviction.rank, "is put out of the job: it {}", eviction.reason);
        checker_.require(checker_.is_lost(eviction.rank) || checker_.is_partitioned(eviction.rank), eviction.rank,
                         "was put out of the job for no reason");
        checker_.note_loss(eviction.rank, 1s);
    }
    for (const Delivery& delivery : effects.deliveries) {
        for (const ClientId client : delivery.clients) answer(static_cast<int>(client), delivery.message);
    }

    const auto interval = coordinator_.tick_interval();
    if (!interval || timeline_.now() + *interval >= next_tick_) return;
    next_tick_ = timeline_.now() + std::chrono::floor<Time>(*interval);
    timeline_.at(next_tick_, [this] {
        if (timeline_.now() < next_tick_) return;
        next_tick_ = never;
        coordinator_.tick(timeline_.now());
        apply_effects();
    });
}

}  // namespace tutti::detail::simulation
