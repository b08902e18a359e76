#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "control/coordinator/coordinator.hpp"
#include "unit/control/checks.hpp"

namespace tutti::detail {

using namespace std::chrono_literals;

/// A coordinator in virtual time. The test plays its clients; `start` makes client r rank r.
class SimulatedJob {
public:
    static constexpr auto liveness = 30s;
    static constexpr auto startup_timeout = 5min;

    explicit SimulatedJob(int size) : coordinator_(size), size_(size) {}

    Ranks everyone() const {
        Ranks ranks(size_);
        std::iota(ranks.begin(), ranks.end(), 0);
        return ranks;
    }

    void start() {
        for (const int rank : everyone()) join(rank, rank);
        for (const int rank : everyone()) take<Offers>(rank);
        for (const int rank : everyone()) send(rank, Heartbeat{});
    }

    void join(int client, int rank) {
        send(client, Join{rank, size_, liveness, startup_timeout, std::to_string(client)});
    }

    void send(int client, Message message) {
        coordinator_.receive(client, std::move(message), now_);
        collect();
    }

    void disconnect(int client) {
        disconnected_.insert(client);
        coordinator_.disconnect(client, now_);
        collect();
    }

    void end_process(int rank, const std::string& reason) {
        coordinator_.lose({rank, reason}, now_);
        collect();
    }

    /// Lets time pass, while the clients in `beating` send heartbeats.
    void run_for(ControlTime span, const Ranks& beating = {}) {
        for (const ControlTime end = now_ + span; now_ < end;) {
            now_ = std::min(end, now_ + coordinator_.tick_interval().value_or(span));
            coordinator_.tick(now_);
            collect();
            for (const int client : beating) send(client, Heartbeat{});
        }
    }

    /// Lets time pass in which the coordinator does not run.
    void pause_for(ControlTime span) { now_ += span; }

    /// The next message for `client`, which must be an `Expected`.
    template <class Expected>
    Expected take(int client) {
        INFO("client ", client);
        std::deque<Message>& inbox = inboxes_[client];
        REQUIRE_FALSE(inbox.empty());
        REQUIRE(inbox.front().index() == Message(Expected{}).index());
        auto message = std::get<Expected>(std::move(inbox.front()));
        inbox.pop_front();
        return message;
    }

    /// Whether no client has a message left to take.
    bool is_quiet() const {
        return std::ranges::all_of(inboxes_, [](const auto& entry) { return entry.second.empty(); });
    }

    void drop_messages() { inboxes_.clear(); }

    const Coordinator& coordinator() const { return coordinator_; }
    const Ranks& suspects() const { return coordinator_.root_causes().suspects(); }
    const Ranks& silent() const { return silent_; }

private:
    void collect() {
        const Effects effects = coordinator_.take_effects();
        for (const Delivery& delivery : effects.deliveries) {
            if (std::holds_alternative<Heartbeat>(delivery.message)) continue;
            for (const ClientId client : delivery.clients) {
                if (!disconnected_.contains(client)) inboxes_[client].push_back(delivery.message);
            }
        }
        for (const RankLoss& eviction : effects.evictions) silent_.push_back(eviction.rank);
    }

    Coordinator coordinator_;
    int size_;
    ControlTime now_ = 1000h;
    std::map<ClientId, std::deque<Message>> inboxes_;
    std::set<ClientId> disconnected_;
    Ranks silent_;
};

}  // namespace tutti::detail
