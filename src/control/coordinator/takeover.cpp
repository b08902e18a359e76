#include "control/coordinator/takeover.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "control/coordinator/named_ranks.hpp"

namespace tutti::detail {

namespace {

// A rank that answers may first have to wait out a silent coordinator, and then a silent successor.
constexpr int liveness_limits_for_reports = 3;

Message farewell(const Gone& gone) {
    return gone.left ? Message(LeaveAck{}) : Message(expulsion(gone.rank, gone.reason));
}

}  // namespace

Takeover::Takeover(StandbyRole role, int size, int spare, std::vector<Delivery>& deliveries)
    : role_(role), size_(size), spare_(spare), deliveries_(deliveries) {}

void Takeover::receive(ClientId client, Message message, ControlTime now) {
    if (dismissed_.contains(client)) return;
    const auto known = clients_.find(client);
    const bool is_greeting = std::holds_alternative<Greeting>(message);
    if (is_greeting != (known == clients_.end()) || !names_only_ranks_below(size_ + spare_, message)) {
        dismiss(client, Refused{{Errc::system, "this rank broke the protocol of a standby coordinator"}});
    } else if (is_greeting) {
        greet(client, message);
    } else if (auto* report = std::get_if<StateReport>(&message)) {
        take_report(client, std::move(*report), now);
    } else if (auto* gone = std::get_if<Gone>(&message)) {
        known->second.gone.push_back(std::move(*gone));
    } else if (auto* last = std::get_if<FinalRecord>(&message)) {
        known->second.final_records.push_back(std::move(*last));
    } else {
        known->second.unhandled.push_back(std::move(message));
    }
}

void Takeover::greet(ClientId client, const Message& message) {
    const int rank = std::get<Greeting>(message).rank;
    if (const auto gone = gone_.find(rank); gone != gone_.end()) return dismiss(client, farewell(gone->second));
    clients_[client].rank = rank;
}

void Takeover::take_report(ClientId client, StateReport report, ControlTime now) {
    Client& reporter = clients_[client];
    accounted_for_.insert(reporter.rank);
    for (const Gone& gone : reporter.gone) accounted_for_.insert(gone.rank);
    const std::size_t known = replacements_.size();
    for (const auto& [rank, address] : report.replacements) replacements_.try_emplace(rank, address);
    reporter.report = std::move(report);

    const bool begins = reporter.rank == role_.rank && !own_client_;
    if (begins) {
        own_client_ = client;
        deadline_ = now + liveness_limits_for_reports * role_.liveness;
    }
    // Its own rank watches all members, and may have missed the admission of some.
    if (deadline_ && own_client_ && (begins || replacements_.size() > known)) {
        Standbys standbys;
        for (const auto& [rank, address] : replacements_) standbys.members.push_back({rank, address});
        deliveries_.push_back({{*own_client_}, std::move(standbys)});
    }
}

void Takeover::disconnect(ClientId client, ControlTime silence) {
    dismissed_.erase(client);
    const auto closed = clients_.extract(client);
    if (!closed) return;
    if (const Client& lost = closed.mapped(); lost.report)
        note(RankLoss::of_connection(lost.rank, silence < lost.report->liveness));
}

void Takeover::dismiss(ClientId client, Message last) {
    clients_.erase(client);
    dismissed_.insert(client);
    deliveries_.push_back({{client}, std::move(last)});
}

void Takeover::note(const Gone& gone) {
    gone_.try_emplace(gone.rank, gone);
    std::vector<ClientId> out;
    for (const auto& [id, client] : clients_) {
        if (client.rank == gone.rank) out.push_back(id);
    }
    for (const ClientId client : out) dismiss(client, farewell(gone));
}

void Takeover::note(RankLoss loss) {
    accounted_for_.insert(loss.rank);
    const auto [entry, is_new] = losses_.try_emplace(loss.rank, loss);
    if (loss.kind == RankLoss::Kind::ended) entry->second = std::move(loss);
}

std::optional<InheritedState> Takeover::complete(ControlTime now) {
    if (!deadline_ || (now < *deadline_ && std::ssize(accounted_for_) < size_)) return std::nullopt;
    std::vector<int> members(size_);
    std::iota(members.begin(), members.end(), 0);
    for (const auto& [rank, address] : replacements_) members.push_back(rank);
    const auto is_accounted_for = [&](int rank) { return accounted_for_.contains(rank); };
    if (now < *deadline_ && !std::ranges::all_of(members, is_accounted_for)) return std::nullopt;
    deadline_.reset();

    InheritedState state = merge_reports();
    std::erase_if(members, [&](int rank) { return state.gone.contains(rank); });
    std::set<int> reporters;
    for (const InheritedState::Member& member : state.members) reporters.insert(member.rank);
    for (const int rank : members) {
        if (reporters.contains(rank)) continue;
        const auto loss = losses_.find(rank);
        state.losses.push_back(loss != losses_.end() ? loss->second : RankLoss::of_silence(rank, role_.liveness));
    }
    // Replacements that are in no view yet must not outvote the others, nor go on as a job of their own.
    std::ranges::sort(members);
    state.accepted.push_back({state.committed.epoch, std::move(members)});
    return state;
}

/// The newest reports count first, and that of a rank which they know to be gone does not count at all: the job may
/// have decided otherwise since.
InheritedState Takeover::merge_reports() {
    std::multimap<std::uint64_t, ClientId, std::greater<>> newest_first;
    for (const auto& [id, client] : clients_) {
        if (client.report) newest_first.emplace(client.report->committed.epoch, id);
    }
    InheritedState state;
    std::map<ClientId, StateReport> reports;
    for (const auto& [epoch, id] : newest_first) {
        if (state.gone.contains(clients_[id].rank)) continue;
        StateReport& report = reports[id] = std::exchange(clients_[id].report, {}).value_or(StateReport{});
        if (reports.size() == 1) state.committed = report.committed;
        for (Gone& gone : clients_[id].gone) state.gone.try_emplace(gone.rank, std::move(gone));
    }
    for (auto& [rank, gone] : state.gone) {
        gone.arrived.reset();  // that was the reporter's own count
        note(gone);
    }

    std::set<std::pair<std::uint64_t, std::vector<int>>> accepted;
    std::set<std::pair<int, SetId>> recorded;
    std::set<int> reporters;
    for (auto& [id, report] : reports) {
        const auto client = clients_.find(id);
        if (client == clients_.end() || !reporters.insert(client->second.rank).second) continue;
        state.members.push_back({client->second.rank, id, report.liveness, std::move(client->second.unhandled)});
        for (JobView& view : report.accepted) {
            if (view.epoch > state.committed.epoch && accepted.emplace(view.epoch, view.members).second)
                state.accepted.push_back(std::move(view));
        }
        std::ranges::move(report.outcomes, std::back_inserter(state.outcomes));
        state.unchanged.insert(report.unchanged.begin(), report.unchanged.end());
        for (FinalRecord& last : client->second.final_records) {
            if (recorded.emplace(last.rank, last.record.set).second) state.final_records.push_back(std::move(last));
        }
        clients_.erase(client);
    }
    for (const auto& [rank, address] : replacements_) state.replacements.push_back({rank, address});
    return state;
}

}  // namespace tutti::detail
