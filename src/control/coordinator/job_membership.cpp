#include "control/coordinator/job_membership.hpp"

#include <numeric>

namespace tutti::detail {

JobMembership::JobMembership(int size, int spare, std::vector<Delivery>& deliveries)
    : entries_(size + spare), admitted_(size), deliveries_(deliveries) {
    std::iota(admitted_.begin(), admitted_.end(), 0);
}

void JobMembership::admit(int rank) {
    if (!is_admitted(rank)) admitted_.insert(std::ranges::lower_bound(admitted_, rank), rank);
}

void JobMembership::announce_standbys() {
    Standbys standbys;
    for (const int rank : admitted_) {
        if (has_standby(rank)) standbys.members.push_back({rank, entries_[rank].standby});
    }
    if (!standbys.members.empty()) send_to_admitted(std::move(standbys));
}

void JobMembership::remove(int rank, std::string departure_reason) {
    if (!is_gone(rank)) ++gone_;
    entries_[rank] = {.gone = true, .departure_reason = std::move(departure_reason)};
}

void JobMembership::send(std::span<const int> ranks, Message message) {
    std::vector<ClientId> clients;
    for (const int rank : ranks) {
        if (const auto id = client(rank)) clients.push_back(*id);
    }
    if (!clients.empty()) deliveries_.push_back({std::move(clients), std::move(message)});
}

void JobMembership::send_to_first(int count, Message message) {
    std::vector<int> ranks(count);
    // Rank 0 comes last. It may hold the coordinator, and may end as soon as it has the message.
    std::iota(ranks.rbegin(), ranks.rend(), 0);
    send(ranks, std::move(message));
}

}  // namespace tutti::detail
