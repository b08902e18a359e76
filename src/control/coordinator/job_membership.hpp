#pragma once

#include <optional>
#include <span>
#include <vector>

#include "control/coordinator/effects.hpp"

namespace tutti::detail {

/// Who is in one generation, and how to reach them. A rank is expected, then present, then gone; it may skip the
/// second.
class JobMembership {
public:
    JobMembership(int size, std::vector<Delivery>& deliveries);

    int size() const { return static_cast<int>(entries_.size()); }
    bool is_present(int rank) const { return entries_[rank].client.has_value(); }
    bool is_gone(int rank) const { return entries_[rank].gone; }
    bool all_gone() const { return gone_ == size(); }

    /// Of a rank that is gone. It follows "rank 3 ".
    const std::string& departure_reason(int rank) const { return entries_[rank].departure_reason; }

    /// Set while `rank` is present.
    std::optional<ClientId> client(int rank) const { return entries_[rank].client; }

    void admit(int rank, ClientId client) { entries_[rank].client = client; }
    void remove(int rank, std::string departure_reason = {});

    /// These reach only ranks that are present.
    void send(int rank, Message message) { send({&rank, 1}, std::move(message)); }
    void send(std::span<const int> ranks, Message message);
    void send_to_first(int count, Message message);
    void send_to_all(Message message) { send_to_first(size(), std::move(message)); }

private:
    struct Entry {
        std::optional<ClientId> client{};
        bool gone = false;
        std::string departure_reason{};
    };

    std::vector<Entry> entries_;
    int gone_ = 0;
    std::vector<Delivery>& deliveries_;
};

}  // namespace tutti::detail
