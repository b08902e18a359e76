#include "transport/messaging/match_table.hpp"

namespace tutti::detail {

void MatchTable::add(MessageEnd& receive) {
    channels_[{receive.label.set, receive.label.tag, receive.peer}].receives.push_back(receive);
    receive.order = posted_++;
    if (receive.peer == any_peer) ++receives_from_any_;
}

void MatchTable::add(IncomingMessage& message) {
    Channel& channel = channels_[{message.label.set, message.label.tag, message.peer}];
    if (channel.messages.empty()) {
        channel.turn.peer = message.peer;
        channels_[{message.label.set, message.label.tag, any_peer}].senders.push_back(channel.turn);
    }
    channel.messages.push_back(message);
    ++messages_;
}

void MatchTable::remove(MessageEnd& receive) noexcept { remove(receive, find(receive.label, receive.peer)); }

void MatchTable::remove(IncomingMessage& message) noexcept { remove(message, find(message.label, message.peer)); }

// A channel never has both receives and messages, since those would have matched.

void MatchTable::remove(MessageEnd& receive, Channels::iterator channel) noexcept {
    receive.hook.unlink();
    if (receive.peer == any_peer) --receives_from_any_;
    if (channel->second.receives.empty()) channels_.erase(channel);
}

void MatchTable::remove(IncomingMessage& message, Channels::iterator channel) noexcept {
    message.hook.unlink();
    --messages_;
    if (!channel->second.messages.empty()) return;
    channels_.erase(channel);  // which unlinks its turn
    if (const auto any = find(message.label, any_peer); any->second.senders.empty()) channels_.erase(any);
}

MessageEnd* MatchTable::take_receive(const MessageLabel& label, int sender) noexcept {
    const auto first_in = [&](Channels::iterator channel) {
        return channel == channels_.end() || channel->second.receives.empty() ? nullptr
                                                                              : &channel->second.receives.front();
    };
    auto channel = find(label, sender);
    MessageEnd* receive = first_in(channel);
    if (receives_from_any_ > 0) {
        const auto any = find(label, any_peer);
        if (MessageEnd* const other = first_in(any);
            other != nullptr && (receive == nullptr || other->order < receive->order)) {
            receive = other;
            channel = any;
        }
    }
    if (receive != nullptr) remove(*receive, channel);
    return receive;
}

IncomingMessage* MatchTable::take_message(const MessageLabel& label, int peer) noexcept {
    if (messages_ == 0) return nullptr;
    auto channel = find(label, peer);
    if (channel == channels_.end() || !channel->second.receives.empty()) return nullptr;
    if (peer == any_peer) {
        List<Turn>& senders = channel->second.senders;
        channel = find(label, senders.front().peer);
        senders.shift_forward();
    }
    IncomingMessage& message = channel->second.messages.front();
    remove(message, channel);
    return &message;
}

}  // namespace tutti::detail
