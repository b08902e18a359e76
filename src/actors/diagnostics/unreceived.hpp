// Finds a message that nobody received, when a rank leaves.
//
// A leaving rank reports the messages that have arrived and that no receive took, and tells the coordinator how many
// messages have arrived from each sender. A sender that leaves later has got that count with its `Gone`, and reports
// what it sent beyond it. So one of the two finds the message in either order of leaving, and neither waits for the
// other.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "control/messages.hpp"
#include "transport/messaging/messenger.hpp"

namespace tutti::detail {

class UnreceivedMessages {
public:
    /// `ranks` is the size of the job, with its spare ranks.
    UnreceivedMessages(const Messenger& messenger, int rank, int ranks, const std::map<int, Gone>& departures) noexcept
        : messenger_(messenger), rank_(rank), ranks_(ranks), departures_(departures) {}

    void on_opened(SetId id, const std::vector<int>& members);
    void on_closed(SetId id);

    /// Survivors give up what they were doing, so messages on the sets that they had until now may go unreceived.
    void on_shrunk(const std::vector<int>& members);

    /// The program ends with an exception, which says more than the messages that it leaves behind.
    void on_exception() noexcept { has_exception_ = true; }

    void on_leave_ack();

    /// Ignores the sets that have failed or have lost a member.
    std::optional<Fault> find(const std::function<bool(SetId)>& has_failed) const;

private:
    struct KnownSet {
        std::vector<int> members;
        std::optional<std::uint64_t> closed_as{};  ///< How many were closed before it.
        bool is_given_up = false;
    };

    void forget_old_sets();
    bool is_recovered(const MessageLog::Entry& message) const;
    Fault fault_for(const MessageLog::Entry& message, int sender, int receiver) const;

    const Messenger& messenger_;
    int rank_;
    int ranks_;
    const std::map<int, Gone>& departures_;
    std::map<SetId, KnownSet> sets_;
    std::uint64_t closed_ = 0;
    std::uint64_t next_forgetting_ = 0;  // a value of `closed_`
    bool has_exception_ = false;
    std::set<int> shrunk_with_;                // the members of all sets that this rank has shrunk
    std::vector<MessageLog::Entry> too_late_;  // sent by this rank, to ranks that left before the messages arrived
};

}  // namespace tutti::detail
