#include "server.hpp"

#include "job.hpp"

namespace tutti::detail::simulation {

Server::Server(Job& job, int process, std::optional<StandbyRole> standby)
    : job_(job), process_(process), coordinator_(job.scenario.size, job.scenario.spare, standby) {}

std::shared_ptr<Server::Line> Server::connect(int rank, std::function<void(Message)> on_message,
                                              std::function<void(bool)> on_closed) {
    const auto line =
        std::make_shared<Line>(Line{next_client_++, std::make_shared<Sockets::Stream>(Sockets::Stream{rank, process_}),
                                    std::make_shared<Sockets::Stream>(Sockets::Stream{process_, rank}),
                                    std::move(on_message), std::move(on_closed)});
    job_.sockets.signal_kernel(line->up, [this, line] {
        if (is_closed_) return job_.sockets.close(line->down, [line] { line->on_closed(true); });
        lines_[line->client] = line;
    });
    return line;
}

void Server::send(const std::shared_ptr<Line>& line, const Message& message) {
    job_.sockets.write(line->up, [this, line, message] {
        if (is_closed_ || line->is_dismissed) return;
        coordinator_.receive(line->client, message, job_.timeline.now());
        apply_effects();
    });
}

void Server::hang_up(const std::shared_ptr<Line>& line) {
    job_.sockets.close(line->up, [this, line] {
        if (is_closed_) return;
        lines_.erase(line->client);
        coordinator_.disconnect(line->client, job_.timeline.now());
        apply_effects();
    });
}

void Server::lose(RankLoss loss) {
    if (is_closed_) return;
    coordinator_.lose(std::move(loss), job_.timeline.now());
    apply_effects();
}

void Server::note_gone(const Gone& gone) {
    coordinator_.note_gone(gone);
    apply_effects();
}

void Server::close() {
    is_closed_ = true;
    for (const auto& [client, line] : std::exchange(lines_, {}))
        job_.sockets.close(line->down, [closed = line] { closed->on_closed(false); });
}

/// Its process may die between any two messages.
void Server::apply_effects() {
    const Effects effects = coordinator_.take_effects();
    if (is_closed_) return;
    for (const RankLoss& eviction : effects.evictions) {
        job_.timeline.note(eviction.rank, "is put out of the job: it {}", eviction.reason);
        job_.checker.note_eviction(eviction.rank);
    }
    for (const Delivery& delivery : effects.deliveries) {
        for (const ClientId client : delivery.clients) {
            const auto found = lines_.find(client);
            if (found == lines_.end() || found->second->is_dismissed) continue;
            const std::shared_ptr<Line> line = found->second;
            if (!job_.survives_step(process_)) return;
            line->is_dismissed = is_last_message(delivery.message);
            job_.sockets.write(line->down, [line, message = delivery.message] { line->on_message(message); });
        }
    }

    const auto interval = coordinator_.tick_interval();
    if (!interval || job_.timeline.now() + *interval >= next_tick_) return;
    next_tick_ = job_.timeline.now() + std::chrono::floor<Time>(*interval);
    job_.timeline.at(next_tick_, [this] {
        job_.sockets.run_in(process_, [this] {
            if (is_closed_ || job_.timeline.now() < next_tick_) return;
            next_tick_ = never;
            coordinator_.tick(job_.timeline.now());
            apply_effects();
        });
    });
}

}  // namespace tutti::detail::simulation
