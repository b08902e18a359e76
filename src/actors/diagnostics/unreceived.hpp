// Finds a message that nobody received, when a rank leaves.
//
// A rank reports the messages that have reached it in vain, and tells the coordinator how much has reached it. A sender
// that leaves later gets that count with its `Farewell`, and reports what it sent beyond it. So one of the two finds
// the message in either order of leaving, and neither waits for the other.
#pragma once

#include <tutti/error.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "actors/sets/rank_context.hpp"

namespace tutti::detail {

class UnreceivedMessages {
public:
    explicit UnreceivedMessages(const RankContext& context) noexcept : context_(context) {}

    void on_opened(SetId id, const std::vector<int>& members);
    void on_closed(SetId id);

    /// Survivors give up what they were doing, so messages on the sets that they had until now may go unreceived.
    void on_shrunk(const std::vector<int>& members);

    /// The program ends with an exception, which says more than the messages that it leaves behind.
    void on_exception() noexcept { has_exception_ = true; }

    void on_farewell(const Farewell& farewell);

    /// Passes over the sets that have failed or have lost a member.
    std::optional<Error> find(const std::function<bool(SetId)>& has_failed) const;

private:
    struct KnownSet {
        std::vector<int> members;
        std::optional<std::uint64_t> closed_as{};  ///< How many were closed before it.
        bool is_given_up = false;
    };

    const Matcher& matcher() const noexcept { return context_.engine.rails().first(); }
    void forget_old_sets();
    bool is_excused(const MessageLog::Entry& message) const;
    Error error_for(const MessageLog::Entry& message, int sender, int receiver) const;

    const RankContext& context_;
    std::map<SetId, KnownSet> sets_;
    std::uint64_t closed_ = 0;
    bool has_exception_ = false;
    std::set<int> shrunk_with_;                // the members of all sets that this rank has shrunk
    std::vector<MessageLog::Entry> too_late_;  // sent by this rank, to ranks that left before they came
};

}  // namespace tutti::detail
