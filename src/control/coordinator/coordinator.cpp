#include "control/coordinator/coordinator.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds duplicate_join_delay{500};

}  // namespace

Coordinator::Coordinator(int size, int spare, std::optional<StandbyRole> standby)
    : size_(size), root_causes_(size + spare), ranks_(size + spare) {
    if (standby) takeover_.emplace(*standby, size, spare, effects_.deliveries);
}

void Coordinator::receive(ClientId client, Message message, ControlTime now) {
    advance_clock(now);
    const auto* const heartbeat = std::get_if<Heartbeat>(&message);
    Client& sender = clients_[client];
    if (heartbeat != nullptr) answer_heartbeat(client, *heartbeat);
    if (const auto rank = rank_of(client)) {
        generation_of(*rank).receive(*rank, std::move(message), clock_);
    } else if (takeover_) {
        if (heartbeat == nullptr && !sender.rank) takeover_->receive(client, std::move(message), clock_);
    } else if (!std::exchange(sender.has_asked, true)) {
        sender.confirmed = now;
        if (Join* const join = std::get_if<Join>(&message)) {
            consider(client, std::move(*join));
        } else {
            refuse(client, {Errc::invalid_argument, "the first message to the coordinator must ask to join"});
        }
    }
    resolve_pending();
}

void Coordinator::answer_heartbeat(ClientId client, const Heartbeat& heartbeat) {
    Client& sender = clients_[client];
    sender.confirmed = std::clamp(heartbeat.heard, sender.confirmed, last_event_);
    if (rank_of(client) || (takeover_ && takeover_->has_client(client)))
        effects_.deliveries.push_back({{client}, Heartbeat{last_event_, heartbeat.sent, stable_}});
}

/// A rank closes its connection when it ends, or when it has heard nothing for its liveness limit. So the end is
/// certain if it cannot have waited that long yet.
void Coordinator::disconnect(ClientId client, ControlTime now) {
    advance_clock(now);
    const ControlTime silence = now - clients_[client].confirmed;
    if (const auto rank = rank_of(client)) {
        Generation& generation = generation_of(*rank);
        generation.lose(RankLoss::of_connection(*rank, silence < generation.liveness_of(*rank)), clock_);
    } else if (takeover_) {
        takeover_->disconnect(client, silence);
    }
    clients_.erase(client);
    std::erase_if(pending_joins_, [&](const PendingJoin& pending) { return pending.client == client; });
    resolve_pending();
}

void Coordinator::lose(RankLoss loss, ControlTime now) {
    advance_clock(now);
    if (takeover_) {
        takeover_->note(std::move(loss));
    } else {
        end(loss);
    }
    resolve_pending();
}

void Coordinator::note_gone(const Gone& gone) {
    if (takeover_) takeover_->note(gone);
}

void Coordinator::end(const RankLoss& loss) {
    if (!ranks_.at(loss.rank).end) {
        ranks_[loss.rank].end = loss.reason;
        ended_.push_back(loss.rank);
        root_causes_.lost(loss.rank);
    }
    for (auto& [number, generation] : generations_) generation.lose(loss, clock_);
}

void Coordinator::complete_takeover() {
    std::optional<InheritedState> state = takeover_ ? takeover_->complete(clock_) : std::nullopt;
    if (!state) return;
    for (const InheritedState::Member& member : state->members) {
        clients_[member.client].rank = member.rank;
        ranks_[member.rank].generation = 0;
    }
    const auto spare = static_cast<int>(ranks_.size()) - size_;
    Generation& generation = generations_.try_emplace(0, size_, spare, effects_, root_causes_).first->second;
    generation.inherit(std::move(*state), takeover_->role().min_ranks, clock_);
    update_stable();
}

void Coordinator::refuse_starts(const Fault& fault) {
    refusal_ = fault;
    for (auto& [number, generation] : generations_) generation.refuse_start(fault);
    resolve_pending();
}

void Coordinator::tick(ControlTime now) {
    advance_clock(now);
    for (auto& [number, generation] : generations_) generation.tick(clock_);
    update_stable();
    resolve_pending();
}

void Coordinator::update_stable() {
    stable_ = last_event_;
    for (const auto& [id, client] : clients_) {
        const auto rank = rank_of(id);
        if (rank && generation_of(*rank).has_admitted(*rank)) stable_ = std::min(stable_, client.confirmed);
    }
}

std::optional<ControlTime> Coordinator::tick_interval() const {
    std::optional<ControlTime> shortest;
    if (takeover_ && takeover_->is_under_way())
        shortest = ControlTime(takeover_->role().liveness) / heartbeats_per_liveness;
    for (const auto& [number, generation] : generations_) {
        shortest = std::min(generation.tick_interval(), shortest.value_or(ControlTime::max()));
    }
    return shortest;
}

std::optional<ClientId> Coordinator::client_of(int rank) const {
    if (!ranks_.at(rank).generation) return std::nullopt;
    const auto entry = generations_.find(*ranks_[rank].generation);
    return entry == generations_.end() ? std::nullopt : entry->second.membership().client(rank);
}

bool Coordinator::has_admitted(int rank) const {
    return ranks_.at(rank).was_admitted ||
           std::ranges::any_of(generations_, [&](const auto& entry) { return entry.second.has_admitted(rank); });
}

std::optional<int> Coordinator::rank_of(ClientId client) const {
    const auto entry = clients_.find(client);
    const std::optional<int> rank = entry == clients_.end() ? std::nullopt : entry->second.rank;
    return rank && client_of(*rank) == client ? rank : std::nullopt;
}

void Coordinator::advance_clock(ControlTime now) {
    root_causes_.advance(now);
    const ControlTime gap = now - std::exchange(last_event_, now);
    if (const auto interval = tick_interval()) clock_ += std::min(gap, 2 * *interval);
}

void Coordinator::consider(ClientId client, Join join) {
    if (join.rank < 0 || (!is_for_later_job(join) && (join.size != size_ || join.rank >= std::ssize(ranks_)))) {
        refuse(client, {Errc::invalid_argument,
                        fmt::format("cannot join as rank {} of {}, since the job has {} ranks: all must be given the "
                                    "same size, and ranks below it",
                                    join.rank, join.size, size_)});
    } else {
        pending_joins_.push_back({client, std::move(join), clock_ + duplicate_join_delay});
    }
}

/// A `Join` for a rank that is present cannot be told from a duplicate, and counts as that.
bool Coordinator::is_for_later_job(const Join& join) const {
    if (!serves_one_job_ || !ranks_[0].generation) return false;
    if (!generations_.empty() && generations_.begin()->second.is_starting()) return false;
    return join.size != size_ || join.rank >= size_ || !client_of(join.rank);
}

void Coordinator::settle_pending_joins() {
    for (PendingJoin& pending : std::exchange(pending_joins_, {})) {
        const int rank = pending.join.rank;
        if (refusal_) {
            refuse(pending.client, *refusal_);
        } else if (is_for_later_job(pending.join)) {
            refuse(pending.client,
                   {Errc::closed, fmt::format("the start-up of its job, which has {} ranks, is over", size_)});
        } else if (const auto& end = ranks_[rank].end) {
            refuse(pending.client,
                   {Errc::peer_lost, fmt::format("cannot join as rank {}, whose process {}", rank, *end), {rank}});
        } else if (rank >= size_) {
            admit_replacement(pending.client, std::move(pending.join));
        } else if (!client_of(rank)) {
            admit(pending.client, std::move(pending.join));
        } else if (clock_ < pending.deadline) {
            pending_joins_.push_back(std::move(pending));
        } else {
            refuse(pending.client,
                   {Errc::invalid_argument,
                    fmt::format("rank {} is in the job already: two processes or threads were given that rank, or "
                                "one inherited the variables of the rank that started it",
                                rank),
                    {rank}});
        }
    }
}

void Coordinator::admit(ClientId client, Join join) {
    std::optional<std::uint64_t>& number = ranks_[join.rank].generation;
    number = number ? *number + 1 : 0;
    const auto spare = static_cast<int>(ranks_.size()) - size_;
    const auto [entry, is_new] = generations_.try_emplace(*number, size_, spare, effects_, root_causes_);
    Generation& generation = entry->second;
    if (is_new) {
        for (const int rank : ended_) generation.lose({rank, ranks_[rank].end.value_or("")}, clock_);
    }
    clients_[client].rank = join.rank;
    root_causes_.joined(join.rank);
    generation.join(client, std::move(join), clock_);
}

void Coordinator::admit_replacement(ClientId client, Join join) {
    if (ranks_[join.rank].generation) return refuse(client, {Errc::closed, "a replacement can join the job only once"});
    const auto running = std::ranges::find_if(generations_, [&](const auto& entry) {
        return entry.second.has_started() && !entry.second.membership().is_gone(join.rank);
    });
    if (running == generations_.end())
        return refuse(client, {Errc::closed, "the job has ended before it admitted this replacement"});
    ranks_[join.rank].generation = running->first;
    clients_[client].rank = join.rank;
    running->second.join(client, std::move(join), clock_);
}

void Coordinator::refuse(ClientId client, Fault fault) {
    effects_.deliveries.push_back({{client}, Refused{std::move(fault)}});
}

void Coordinator::resolve_pending() {
    complete_takeover();
    // A rank that was declared lost stays so if it wakes.
    for (std::size_t handled = 0; handled < effects_.evictions.size();) {
        const RankLoss eviction = effects_.evictions[handled++];  // `end` may add to them
        end({eviction.rank, eviction.reason});
    }
    settle_pending_joins();
    std::erase_if(generations_, [&](const auto& entry) {
        if (!entry.second.membership().all_gone()) return false;
        for (int rank = 0; rank < std::ssize(ranks_); ++rank)
            ranks_[rank].was_admitted |= entry.second.has_admitted(rank);
        return true;
    });
}

}  // namespace tutti::detail
