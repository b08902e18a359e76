#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "control/coordinator/effects.hpp"

namespace tutti::detail {

/// Who is in one generation, and how to reach them. A rank is expected, then present, then gone; it may skip the
/// second.
class JobMembership {
public:
    /// The job starts with `size` ranks, and `spare` more may be admitted later.
    JobMembership(int size, int spare, std::vector<Delivery>& deliveries);

    int size() const { return static_cast<int>(entries_.size()); }
    bool is_present(int rank) const { return entries_[rank].client.has_value(); }
    bool is_gone(int rank) const { return entries_[rank].gone; }
    bool all_gone() const { return gone_ == size(); }

    /// Of a rank that is gone. It follows "rank 3 ".
    const std::string& departure_reason(int rank) const { return entries_[rank].departure_reason; }

    /// Set while `rank` is present.
    std::optional<ClientId> client(int rank) const { return entries_[rank].client; }

    /// The ranks that the job started with or has admitted since, even if they are gone. Ascending.
    const std::vector<int>& admitted() const { return admitted_; }
    bool is_admitted(int rank) const { return std::ranges::binary_search(admitted_, rank); }

    void connect(int rank, ClientId client) { entries_[rank].client = client; }
    void set_standby(int rank, std::string address) { entries_[rank].standby = std::move(address); }
    bool has_standby(int rank) const { return !entries_[rank].standby.empty(); }

    /// Makes a replacement a member.
    void admit(int rank);

    /// Tells the members where each of them listens as a standby, if they do.
    void announce_standbys();

    void remove(int rank, std::string departure_reason = {});

    /// These reach only ranks that are present.
    void send(int rank, Message message) { send({&rank, 1}, std::move(message)); }
    void send(std::span<const int> ranks, Message message);
    void send_to_first(int count, Message message);
    void send_to_all(Message message) { send_to_first(size(), std::move(message)); }
    void send_to_admitted(Message message) { send(admitted_, std::move(message)); }

private:
    struct Entry {
        std::optional<ClientId> client{};
        bool gone = false;
        std::string departure_reason{};
        std::string standby{};
    };

    std::vector<Entry> entries_;
    std::vector<int> admitted_;
    int gone_ = 0;
    std::vector<Delivery>& deliveries_;
};

}  // namespace tutti::detail
