// The receiver's part of `Messenger`.
#include <algorithm>
#include <cstring>

#include "transport/messaging/matcher.hpp"
#include "transport/messaging/messenger.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

MessageLabel label_in(const Envelope& envelope) noexcept {
    return {envelope.set, envelope.digest, static_cast<int>(envelope.sequence)};
}

}  // namespace

void Messenger::receive(MessageEnd& end) {
    // One sender's backlog must not hide the messages that others have in the transports.
    if (end.peer == any_peer && table_.has_messages()) matcher_.poll_every_peer();
    IncomingMessage* const message = table_.take_message(end.label, end.peer);
    if (message == nullptr) {
        table_.add(end);
        return set_stage(end, MessageEnd::Stage::posted);
    }
    const int peer = message->peer;
    match(*message, end);
    // A program that only takes messages from the table may not poll for a long time.
    if (!peers_[peer].accepting.empty() || peers_[peer].credit >= budget_ / 2) write_answers(peer);
}

bool Messenger::receive_at_once(int peer, const MessageLabel& label, std::span<std::byte> bytes) {
    const auto copy = [&](std::span<const std::byte> payload) {
        copy_bytes(bytes.data(), payload.data(), bytes.size());
    };
    if (peer == any_peer || !table_.empty() ||
        !matcher_.take_frame(peer, FrameType::message, envelope_of(label, bytes.size()), bytes.size(), copy))
        return false;
    log_.note_arrival(peer);
    add_credit(peer, charge_for(bytes.size()));
    if (is_credit_due(peers_[peer])) write_answers(peer);
    return true;
}

void Messenger::on_message(int peer, const Envelope& envelope, std::span<const std::byte> payload) {
    const MessageLabel label = label_in(envelope);
    const std::size_t size = envelope.step;
    const std::uint32_t number = log_.note_arrival(peer);
    MessageEnd* const receive = table_.take_receive(label, peer);
    if (receive != nullptr && !receive->keeps && payload.size() == size) {  // the common case needs no record
        add_credit(peer, charge_for(size));
        if (!admit(*receive, peer, label.digest, size)) return;
        copy_bytes(receive->data, payload.data(), size);
        return conclude(*receive, MessageEnd::Outcome::delivered);
    }
    auto* const message = allocator_.new_object<IncomingMessage>(label, peer, number, size, charge_for(size));
    peers_[peer].arriving = message;
    dispatch(*message, receive);
    store(peer, payload);
}

[[gnu::noinline]] void Messenger::on_announcement(int peer, const Envelope& envelope,
                                                  std::span<const std::byte> payload) {
    IncomingMessage& message = add_announced(peer, envelope, read_control<Announcement>(payload));
    dispatch(message, table_.take_receive(message.label, peer));
}

[[gnu::noinline]] void Messenger::on_offer(int peer, const Envelope& envelope, std::span<const std::byte> payload) {
    const auto range = read_control<CrossMemoryRange>(payload);
    IncomingMessage& message = add_announced(peer, envelope, {.size = range.size()});
    const std::uint32_t number = message.number;
    MessageEnd* const receive = table_.take_receive(message.label, peer);
    dispatch(message, receive);
    if (receive == nullptr || receive->stage != MessageEnd::Stage::matched) {
        peers_[peer].declined.push_back(number);
        matcher_.mark_pending(peer);
    } else if (!receive->keeps) {
        receive->incoming->acceptance = range.copy_to(receive->data) ? Acceptance::read : Acceptance::unreadable;
    }
}

IncomingMessage& Messenger::add_announced(int peer, const Envelope& envelope, const Announcement& announcement) {
    auto* const message =
        allocator_.new_object<IncomingMessage>(label_in(envelope), peer, log_.note_arrival(peer), announcement.size);
    message->needs_pairing = announcement.needs_pairing != 0;
    message->is_on_device = announcement.is_on_device != 0;
    if (message->needs_pairing) return *message;
    announced_messages_.emplace(key_of(peer, message->number), message);
    message->is_announced = true;
    ++peers_[peer].announced;
    if (peers_[peer].credit > 0) matcher_.mark_pending(peer);
    return *message;
}

[[gnu::noinline]] void Messenger::on_value_type(int peer, std::span<const std::byte> payload) {
    peers_[peer].types_received.emplace(reinterpret_cast<const char*>(payload.data()), payload.size());
}

[[gnu::noinline]] void Messenger::on_announced_data(int peer, std::uint32_t number, std::uint32_t charge) {
    const auto found = announced_messages_.find(key_of(peer, number));
    IncomingMessage* const message = found != announced_messages_.end() ? found->second : nullptr;
    peers_[peer].arriving = message;
    if (message == nullptr) return add_credit(peer, charge);
    end_announcement(*message);
    if (message->receive == nullptr) {
        message->charge = charge;
    } else {
        message->receive->hook.unlink();  // it need not accept any more
        add_credit(peer, charge);
    }
}

[[gnu::noinline]] void Messenger::dispatch(IncomingMessage& message, MessageEnd* receive) {
    if (receive != nullptr) return match(message, *receive);
    if (!matcher_.refuses_messages(message.label.set)) return table_.add(message);
    log_.note_dropped(message.peer, message.label);
    destroy(message);
}

/// Gives `receive` its message's sender and size. If the message does not fit, that concludes the receive.
bool Messenger::admit(MessageEnd& receive, int peer, std::uint64_t digest, std::size_t size) noexcept {
    const bool fits = receive.takes_less ? size <= receive.size : size == receive.size;
    set_stage(receive, MessageEnd::Stage::idle);
    receive.peer = peer;
    receive.size = size;
    receive.senders_digest = digest;
    if (fits && Digest(digest) == Digest(receive.label.digest)) return true;
    conclude(receive, MessageEnd::Outcome::mismatch);
    return false;
}

[[gnu::noinline]] void Messenger::match(IncomingMessage& message, MessageEnd& receive) {
    if (!admit(receive, message.peer, message.label.digest, message.size)) return destroy(message);
    add_credit(message.peer, std::exchange(message.charge, 0));
    message.receive = &receive;
    receive.incoming = &message;
    receive.number = message.number;
    receive.is_peer_on_device = message.is_on_device;
    if (!receive.keeps && message.filled > 0) {
        copy_bytes(receive.data, message.buffer.data(), message.filled);
        message.buffer = {};
    }
    if (message.is_complete) return deliver(message);
    set_stage(receive, MessageEnd::Stage::matched);
    if (!message.is_announced && !message.needs_pairing) return;
    if (receive.is_on_device) message.acceptance = Acceptance::to_device;
    peers_[message.peer].accepting.push_back(receive);
    matcher_.mark_pending(message.peer);
}

[[gnu::noinline]] void Messenger::store(int peer, std::span<const std::byte> bytes) {
    IncomingMessage* const message = peers_[peer].arriving;
    if (message == nullptr || bytes.size() > message->size - message->filled) return;
    if (!bytes.empty()) {
        const bool is_kept = message->receive == nullptr || message->receive->keeps;
        if (is_kept && message->filled == 0) message->buffer = pool_.take(message->size);
        copy_bytes((is_kept ? message->buffer.data() : message->receive->data) + message->filled, bytes.data(),
                   bytes.size());
        message->filled += bytes.size();
    }
    if (message->filled < message->size) return;
    message->is_complete = true;
    peers_[peer].arriving = nullptr;
    if (message->receive != nullptr) deliver(*message);
}

void Messenger::deliver(IncomingMessage& message) {
    MessageEnd& receive = *message.receive;
    receive.kept = std::move(message.buffer);
    destroy(message);
    conclude(receive, MessageEnd::Outcome::delivered);
}

void Messenger::end_announcement(IncomingMessage& message) noexcept {
    if (!std::exchange(message.is_announced, false)) return;
    announced_messages_.erase(key_of(message.peer, message.number));
    --peers_[message.peer].announced;
}

[[gnu::noinline]] void Messenger::destroy(IncomingMessage& message) {
    if (peers_[message.peer].arriving == &message) peers_[message.peer].arriving = nullptr;
    add_credit(message.peer, message.charge);
    end_announcement(message);
    allocator_.delete_object(&message);
}

/// Credit goes back in large amounts, unless the peer is waiting for it.
bool Messenger::is_credit_due(const Peer& from) const noexcept {
    return from.credit >= budget_ / 2 || (from.credit > 0 && from.announced > 0);
}

void Messenger::add_credit(int peer, std::uint32_t amount) {
    Peer& from = peers_[peer];
    from.credit += amount;
    if (amount > 0 && is_credit_due(from)) matcher_.mark_pending(peer);
}

/// A receive that is paired, or has read an offer, ends only once it has said so. A finished operation then leaves
/// nothing to write.
[[gnu::noinline]] bool Messenger::write_answers(int peer) {
    Peer& from = peers_[peer];
    const auto answer = [&](std::uint32_t number, Acceptance acceptance) {
        return matcher_.write(peer, FrameType::acceptance,
                              {.sequence = number, .step = static_cast<std::uint32_t>(acceptance)});
    };
    for (; !from.declined.empty(); from.declined.pop_back()) {
        if (!answer(from.declined.back(), Acceptance::to_host)) return false;
    }
    while (!from.accepting.empty()) {
        MessageEnd& receive = from.accepting.front();
        IncomingMessage& message = *receive.incoming;
        if (!answer(message.number, message.acceptance)) return false;
        from.accepting.pop_front();
        if (message.acceptance == Acceptance::read) {
            deliver(message);
        } else if (message.needs_pairing) {
            destroy(message);
            conclude(receive, MessageEnd::Outcome::paired);
        }
    }
    if (!is_credit_due(from)) return true;
    if (!matcher_.write(peer, FrameType::message_credit, {.step = from.credit})) return false;
    from.credit = 0;
    return true;
}

}  // namespace tutti::detail
