#pragma once

#include <cstdint>
#include <memory_resource>
#include <unordered_map>

#include "base/mix.hpp"
#include "transport/messaging/message_end.hpp"

namespace tutti::detail {

/// The receives that wait for a message, and the messages that wait for a receive. Each call takes constant time, on
/// average.
///
/// A message goes to the first receive that was posted for it, and a receive gets a sender's messages in order. A
/// receive from any peer takes turns among the senders whose messages wait.
class MatchTable {
public:
    explicit MatchTable(std::pmr::memory_resource& memory) : channels_(&memory), by_set_(&memory) {}

    void add(MessageEnd& receive);
    void add(IncomingMessage& message);

    void remove(MessageEnd& receive) noexcept;

    /// Each takes its result out of the table, or returns null.
    MessageEnd* take_receive(const MessageLabel& label, int sender) noexcept;
    IncomingMessage* take_message(const MessageLabel& label, int peer) noexcept;

    /// Takes out the messages of `set`, and passes each to `take`.
    template <class Take>
    void clear(std::uint64_t set, Take take) {
        const auto messages = by_set_.extract(set);
        while (messages && !messages.mapped().empty()) {
            IncomingMessage& message = messages.mapped().front();
            remove(message, *find(message.label, message.peer));
            take(message);
        }
    }

    /// The same for all sets.
    template <class Take>
    void clear(Take take) {
        while (!by_set_.empty()) clear(by_set_.begin()->first, take);
    }

    /// The first waiting message of `set` from `peer`, with any tag, or null. This searches the set's messages.
    const IncomingMessage* first_message(std::uint64_t set, int peer) const noexcept;

    /// Visits each set's messages in the order of their arrival.
    template <class Visit>
    void for_each_message(Visit visit) const {
        for (const auto& [set, messages] : by_set_) {
            for (const IncomingMessage& message : messages) visit(message);
        }
    }

    bool empty() const noexcept { return messages_ + receives_ == 0; }
    bool has_messages() const noexcept { return messages_ > 0; }

private:
    struct Key {
        bool operator==(const Key&) const = default;

        std::uint64_t set;
        int tag;
        int peer;
    };

    struct KeyHash {
        std::size_t operator()(const Key& key) const noexcept {
            return mix(key.set,
                       std::uint64_t{static_cast<std::uint32_t>(key.tag)} << 32 | static_cast<std::uint32_t>(key.peer));
        }
    };

    /// One peer's place in the turns of a receive from any peer.
    struct Turn {
        int peer = 0;
        ListHook hook;
    };

    /// What waits under one key. It never has both receives and messages, since those would have matched.
    struct Channel {
        List<MessageEnd> receives;
        List<IncomingMessage> messages;
        Turn turn;           ///< Is in the `senders` of `any_peer` while there are `messages`.
        List<Turn> senders;  ///< Only for `any_peer`.
    };

    Channel* find(const MessageLabel& label, int peer) noexcept;
    Channel& open(const MessageLabel& label, int peer);
    void add_to_channel(MessageEnd& receive);
    MessageEnd* take_from_channels(const MessageLabel& label, int sender) noexcept;
    void remove(IncomingMessage& message, Channel& channel) noexcept;
    void erase_empty_channels() noexcept;

    std::pmr::unordered_map<Key, Channel, KeyHash> channels_;
    std::pmr::unordered_map<std::uint64_t, List<IncomingMessage, &IncomingMessage::in_set>> by_set_;
    MessageEnd* only_receive_ = nullptr;  // needs no channel until a second comes
    std::size_t receives_ = 0;
    std::size_t messages_ = 0;
    std::size_t receives_from_any_ = 0;
    std::uint64_t posted_ = 0;
};

}  // namespace tutti::detail
