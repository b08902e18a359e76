#include "transport/messaging/match_table.hpp"

namespace tutti::detail {

MatchTable::Channel* MatchTable::find(const MessageLabel& label, int peer) noexcept {
    const auto found = channels_.find({label.set, label.tag, peer});
    return found != channels_.end() ? &found->second : nullptr;
}

MatchTable::Channel& MatchTable::open(const MessageLabel& label, int peer) {
    return channels_[{label.set, label.tag, peer}];
}

/// An empty channel stays, since its tag is likely to come again, until most channels are empty.
[[gnu::noinline]] void MatchTable::erase_empty_channels() noexcept {
    constexpr std::size_t always_kept = 256;
    if (channels_.size() <= 2 * (receives_ + 2 * messages_) + always_kept) return;
    std::erase_if(channels_, [](const auto& entry) {
        const Channel& channel = entry.second;
        return channel.receives.empty() && channel.messages.empty() && channel.senders.empty();
    });
}

void MatchTable::add(MessageEnd& receive) {
    if (receives_ == 0) {
        only_receive_ = &receive;
    } else {
        add_to_channel(receive);
    }
    receive.order = posted_++;
    ++receives_;
    if (receive.peer == any_peer) ++receives_from_any_;
}

[[gnu::noinline]] void MatchTable::add_to_channel(MessageEnd& receive) {
    erase_empty_channels();
    if (only_receive_ != nullptr) open(only_receive_->label, only_receive_->peer).receives.push_back(*only_receive_);
    only_receive_ = nullptr;
    open(receive.label, receive.peer).receives.push_back(receive);
}

void MatchTable::add(IncomingMessage& message) {
    erase_empty_channels();
    auto& of_set = by_set_[message.label.set];  // whatever may throw comes before the message is linked
    Channel& channel = open(message.label, message.peer);
    if (channel.messages.empty()) {
        channel.turn.peer = message.peer;
        open(message.label, any_peer).senders.push_back(channel.turn);
    }
    channel.messages.push_back(message);
    of_set.push_back(message);
    ++messages_;
}

void MatchTable::remove(MessageEnd& receive) noexcept {
    receive.hook.unlink();
    only_receive_ = nullptr;
    --receives_;
    if (receive.peer == any_peer) --receives_from_any_;
}

void MatchTable::remove(IncomingMessage& message, Channel& channel) noexcept {
    message.hook.unlink();
    message.in_set.unlink();
    --messages_;
    if (channel.messages.empty()) channel.turn.hook.unlink();
}

MessageEnd* MatchTable::take_receive(const MessageLabel& label, int sender) noexcept {
    MessageEnd* const receive = only_receive_;
    if (receive == nullptr) return take_from_channels(label, sender);
    if (receive->label.set != label.set || receive->label.tag != label.tag) return nullptr;
    if (receive->peer != sender && receive->peer != any_peer) return nullptr;
    remove(*receive);
    return receive;
}

[[gnu::noinline]] MessageEnd* MatchTable::take_from_channels(const MessageLabel& label, int sender) noexcept {
    const auto first_from = [&](int peer) {
        Channel* const channel = find(label, peer);
        return channel == nullptr || channel->receives.empty() ? nullptr : &channel->receives.front();
    };
    MessageEnd* receive = receives_ > receives_from_any_ ? first_from(sender) : nullptr;
    MessageEnd* const other = receives_from_any_ > 0 ? first_from(any_peer) : nullptr;
    if (other != nullptr && (receive == nullptr || other->order < receive->order)) receive = other;
    if (receive != nullptr) remove(*receive);
    return receive;
}

IncomingMessage* MatchTable::take_message(const MessageLabel& label, int peer) noexcept {
    if (messages_ == 0) return nullptr;
    if (Channel* const any = peer == any_peer ? find(label, any_peer) : nullptr;
        any != nullptr && !any->senders.empty()) {
        peer = any->senders.front().peer;  // whose turn it is, and who then goes to the back
        any->senders.splice(any->senders.end(), any->senders, any->senders.begin());
    }
    Channel* const channel = find(label, peer);
    if (channel == nullptr || channel->messages.empty()) return nullptr;
    IncomingMessage& message = channel->messages.front();
    remove(message, *channel);
    return &message;
}

const IncomingMessage* MatchTable::first_message(std::uint64_t set, int peer) const noexcept {
    const auto messages = by_set_.find(set);
    if (messages == by_set_.end()) return nullptr;
    for (const IncomingMessage& message : messages->second) {
        if (peer == any_peer || peer == message.peer) return &message;
    }
    return nullptr;
}

}  // namespace tutti::detail
