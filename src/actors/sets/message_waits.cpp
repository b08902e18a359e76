#include "actors/sets/message_waits.hpp"

#include <algorithm>

#include "actors/sets/set_actor.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

// A message may still finish on frames that wait in the transport. No one tick is this long, so the engine gets a turn.
constexpr RunTime dropped_limit{1100};

}  // namespace

class MessageWaits::Subject final : public WaitWatcher::Subject {
public:
    Subject(const MessageWaits& waits, const Operation& operation) noexcept
        : context_(waits.context_), set_(waits.set_), operation_(operation), message_(operation.message) {}

    std::string title() const override { return set_.title(operation_); }

    std::vector<int> peers() const override {
        if (message_.lane != nullptr) return message_.lane->awaited_peers();
        if (message_.peer != any_peer) return {message_.peer};
        std::vector<int> others = set_.membership()->members;
        std::erase_if(others, [&](int rank) { return rank == context_.rank || context_.departures.contains(rank); });
        return others.empty() ? std::vector{context_.rank} : others;
    }

    std::string awaited_text(std::string ranks) const override {
        if (ranks.empty()) return operation_.steps ? std::string(operation_.steps->other_wait()) : "";
        const Messenger& messenger = context_.engine.rails().messenger();
        if (messenger.is_held_back(message_)) {
            return fmt::format(
                "{}; the send is held back, because that rank has yet to receive earlier messages, which may add up to "
                "{} and count as at least {} bytes each",
                ranks, amount_text(static_cast<double>(messenger.budget())), Messenger::least_charge);
        }
        if (message_.stage == MessageEnd::Stage::announced) {
            return fmt::format("{}; a send from a device, or of more than {}, is held back until its receive is called",
                               ranks, amount_text(static_cast<double>(messenger.budget())));
        }
        if (message_.stage != MessageEnd::Stage::posted) return ranks;
        const std::optional<int> tag = messenger.unreceived_tag(set_.id(), message_.peer);
        if (!tag) return ranks;
        return fmt::format("{}; {} message with tag {} has come, and no receive takes that", ranks,
                           message_.peer == any_peer ? "a" : "its", *tag);
    }

    void inquire() const override {}

private:
    RankContext& context_;
    const SetActor& set_;
    const Operation& operation_;
    const Operation::MessagePart& message_;
};

RunTime MessageWaits::on_tick() {
    stamp();
    std::erase_if(by_peer_, [](const auto& entry) { return entry.second.messages.empty(); });
    const bool is_deadline_due = context_.now > next_deadline_;
    if (is_deadline_due) next_deadline_ = RunTime::max();
    for (auto& [key, wait] : by_peer_) {  // a failure of the set empties all the lists
        if (!wait.messages.empty()) watch(wait);
        if (is_deadline_due) watch_deadlines(wait);
    }
    RunTime due = next_deadline_;
    for (const auto& [key, wait] : by_peer_) {
        if (wait.watcher) due = std::min(due, wait.watcher->due_before(next_deadline_));
    }
    return due;
}

bool MessageWaits::empty() const noexcept {
    return unstamped_.empty() &&
           std::ranges::all_of(by_peer_, [](const auto& entry) { return entry.second.messages.empty(); });
}

void MessageWaits::stamp() {
    while (!unstamped_.empty()) {
        Operation::MessagePart& message = unstamped_.front();
        Messages& messages =
            by_peer_[{message.signature.root, is_receive(message.signature.kind), message.operation.waits_forever()}]
                .messages;
        unstamped_.pop_front();
        messages.push_back(message);
        message.operation.since = context_.now;
        next_deadline_ = std::min(next_deadline_, context_.now + message.operation.timeout);
    }
}

void MessageWaits::watch(PeerWait& wait) {
    const Operation& oldest = wait.messages.front().operation;
    if (std::exchange(wait.watched, oldest.message.signature.ordinal) != oldest.message.signature.ordinal) {
        wait.watcher.emplace(context_, oldest.timeout);
        wait.doomed_since.reset();
    }
    const Subject subject(*this, oldest);
    wait.watcher->on_tick(subject);
    if (oldest.message.lane != nullptr || wait.watcher->elapsed() < first_inquiry) return;

    const std::vector<int> peers = subject.peers();
    if (!std::ranges::all_of(peers, [&](int peer) { return context_.statuses.has_dropped(peer, set_.id()); })) return;
    if (!wait.doomed_since) wait.doomed_since = context_.now;
    if (context_.now - *wait.doomed_since <= dropped_limit) return;
    set_.fail(
        {Errc::peer_lost,
         fmt::format("{} needs rank {}, which has dropped its last handle of that set", subject.title(), peers[0]),
         peers});
}

void MessageWaits::watch_deadlines(PeerWait& wait) {
    for (const Operation::MessagePart& message : wait.messages) {
        const Operation& operation = message.operation;
        const RunTime deadline = operation.since + operation.timeout;
        next_deadline_ = std::min(next_deadline_, deadline);
        if (context_.now <= deadline) continue;
        return set_.fail(wait.watcher->time_out(Subject(*this, operation), set_.title(operation), operation.timeout));
    }
}

}  // namespace tutti::detail
