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
    explicit MatchTable(std::pmr::memory_resource& memory) : channels_(&memory) {}

    void add(MessageEnd& receive);
    void add(IncomingMessage& message);

    void remove(MessageEnd& receive) noexcept;
    void remove(IncomingMessage& message) noexcept;

    /// Each takes its result out of the table, or returns null.
    MessageEnd* take_receive(const MessageLabel& label, int sender) noexcept;
    IncomingMessage* take_message(const MessageLabel& label, int peer) noexcept;

    /// Visits the waiting messages, each sender's with one tag in order. `visit` must not change the table.
    template <class Visit>
    void for_each_message(Visit visit) const {
        if (messages_ == 0) return;
        for (auto& [key, channel] : channels_) {
            for (IncomingMessage& message : channel.messages) visit(message);
        }
    }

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
        mutable List<IncomingMessage> messages;
        Turn turn;           ///< Is in the `senders` of `any_peer` while there are `messages`.
        List<Turn> senders;  ///< Only for `any_peer`.
    };

    Channel* find(const MessageLabel& label, int peer) noexcept;
    Channel& open(const MessageLabel& label, int peer);
    void remove(IncomingMessage& message, Channel& channel) noexcept;
    void erase_empty_channels() noexcept;

    std::pmr::unordered_map<Key, Channel, KeyHash> channels_;
    std::size_t receives_ = 0;
    std::size_t messages_ = 0;
    std::size_t receives_from_any_ = 0;
    std::uint64_t posted_ = 0;
};

}  // namespace tutti::detail
