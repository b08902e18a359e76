#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "actors/sets/wait_watcher.hpp"

namespace tutti::detail {

class SetActor;

/// Keeps the deadlines of a set's sends and receives, and watches the oldest in each direction and with each peer. A
/// tick looks at the others only when they are new, or when the earliest deadline that it has seen is past.
class MessageWaits {
public:
    MessageWaits(RankContext& context, SetActor& set) noexcept : context_(context), set_(set) {}

    /// The operation leaves again when its `in_waits` is unlinked. A receive that only listens needs no watching.
    void add(Operation& operation) noexcept {
        if (!operation.waits_forever() || !is_receive(operation.message.signature.kind))
            unstamped_.push_back(operation.message);
    }

    /// Returns when the next tick is due at the latest.
    RunTime on_tick();

    bool empty() const noexcept;

private:
    class Subject;
    using Messages = List<Operation::MessagePart, &Operation::MessagePart::in_waits>;

    struct PeerWait {
        Messages messages;
        std::optional<WaitWatcher> watcher;
        std::uint64_t watched = 0;              ///< The ordinal of the watcher's operation.
        std::optional<RunTime> doomed_since{};  ///< Of the news that the peer has dropped the set.
    };

    void stamp();
    void watch(PeerWait& wait);
    void watch_deadlines(PeerWait& wait);

    RankContext& context_;
    SetActor& set_;
    Messages unstamped_;                                       // those that have seen no tick
    std::map<std::tuple<int, bool, bool>, PeerWait> by_peer_;  // and by whether they receive, and wait for ever
    RunTime next_deadline_ = RunTime::max();
};

}  // namespace tutti::detail
