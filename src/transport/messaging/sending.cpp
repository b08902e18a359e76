// The sender's part of `Messenger`.
#include <algorithm>

#include "transport/messaging/matcher.hpp"
#include "transport/messaging/messenger.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

/// A rank that also receives has other work while its peer copies, and gains nothing from shorter frames.
std::size_t Messenger::frame_bytes(int peer) const noexcept {
    return table_.empty() ? matcher_.pipelined_payload(peer) : matcher_.max_payload(peer);
}

void Messenger::send(MessageEnd& end) {
    end.written = 0;
    List<MessageEnd>& sends = peers_[end.peer].sends;
    if (sends.empty() && write(end)) return;
    if (end.stage == MessageEnd::Stage::idle) set_stage(end, MessageEnd::Stage::queued);
    sends.push_back(end);
    matcher_.mark_pending(end.peer);
}

bool Messenger::send_at_once(int peer, const MessageLabel& label, std::span<const std::byte> bytes) {
    Peer& to = peers_[peer];
    if (!to.sends.empty() || bytes.size() > frame_bytes(peer) || charge_for(bytes.size()) > to.budget ||
        matcher_.is_gone(peer) || !matcher_.write(peer, FrameType::message, envelope_of(label, bytes.size()), bytes))
        return false;
    to.budget -= charge_for(bytes.size());
    log_.note_sent(peer, label);
    return true;
}

bool Messenger::write_sends(int peer) {
    List<MessageEnd>& sends = peers_[peer].sends;
    while (!sends.empty() && write(sends.front())) {
    }
    return sends.empty();
}

/// Returns false if the transport has no room. Otherwise `send` has left the peer's `sends`.
bool Messenger::write(MessageEnd& send) {
    if (send.stage == MessageEnd::Stage::released) {
        if (!write_bytes(send, FrameType::announced_data, {.sequence = send.number, .step = send.charge})) return false;
    } else if (send.stage != MessageEnd::Stage::writing) {
        Peer& to = peers_[send.peer];
        if (!send.value_type.empty() && !write_value_type(send)) return false;
        if (needs_pairing(send) || charge_for(send.size) > to.budget) return announce(send);
        if (to.long_receives > 0 && is_long(send) && matcher_.prefers_cross_memory(send.peer)) return offer(send);
        if (!write_bytes(send, FrameType::message, envelope_of(send.label, send.size))) return false;
        to.budget -= charge_for(send.size);
        log_.note_sent(send.peer, send.label);
    }
    while (send.written < send.size) {
        set_stage(send, MessageEnd::Stage::writing);
        if (!write_bytes(send, FrameType::more_data, {})) return false;
    }
    conclude(send, MessageEnd::Outcome::delivered);
    return true;
}

bool Messenger::write_bytes(MessageEnd& send, FrameType type, const Envelope& envelope) {
    const std::size_t size = std::min(send.size - send.written, frame_bytes(send.peer));
    if (!matcher_.write(send.peer, type, envelope, {send.data + send.written, size})) return false;
    send.written += size;
    return true;
}

/// Once for each peer and type. Returns false if the transport has no room.
[[gnu::noinline]] bool Messenger::write_value_type(const MessageEnd& send) {
    ValueTypes& known = peers_[send.peer].types_sent;
    if (known.contains(send.value_type)) return true;
    const std::string_view text = send.value_type.substr(0, matcher_.max_payload(send.peer));
    if (!matcher_.write(send.peer, FrameType::value_type, {}, std::as_bytes(std::span(text)))) return false;
    known.emplace(send.value_type);
    return true;
}

[[gnu::noinline]] bool Messenger::announce(MessageEnd& send) {
    const Announcement announcement{send.size, needs_pairing(send) ? 1U : 0U, send.is_on_device ? 1U : 0U};
    if (!matcher_.write(send.peer, FrameType::announcement, envelope_of(send.label, 0),
                        std::as_bytes(std::span(&announcement, 1))))
        return false;
    await_answer(send, MessageEnd::Stage::announced);
    if (needs_pairing(send)) return true;
    peers_[send.peer].held_back.push_back(send);
    matcher_.ask_to_poll(send.peer);  // it may have credit that it would not return otherwise
    return true;
}

/// The budget is set aside, so that the bytes can follow at once if the offer is declined.
[[gnu::noinline]] bool Messenger::offer(MessageEnd& send) {
    const CrossMemoryRange range({send.data, send.size}, send.cookie);
    if (!matcher_.write(send.peer, FrameType::offer, envelope_of(send.label, 0), std::as_bytes(std::span(&range, 1))))
        return false;
    peers_[send.peer].budget -= charge_for(send.size);
    await_answer(send, MessageEnd::Stage::offered);
    matcher_.ask_to_poll(send.peer);
    return true;
}

void Messenger::await_answer(MessageEnd& send, MessageEnd::Stage stage) {
    send.number = log_.note_sent(send.peer, send.label);
    send.hook.unlink();
    set_stage(send, stage);
    announced_sends_.emplace(key_of(send.peer, send.number), &send);
}

void Messenger::end_offer(MessageEnd& send) noexcept {
    CrossMemoryRange::invalidate(send.cookie);
    announced_sends_.erase(key_of(send.peer, send.number));
    peers_[send.peer].budget += charge_for(send.size);
}

void Messenger::release(MessageEnd& send, std::uint32_t charge) {
    Peer& to = peers_[send.peer];
    announced_sends_.erase(key_of(send.peer, send.number));
    to.budget -= charge;
    send.charge = charge;
    send.hook.unlink();
    set_stage(send, MessageEnd::Stage::released);
    to.sends.push_back(send);
    matcher_.mark_pending(send.peer);
}

[[gnu::noinline]] void Messenger::on_acceptance(int peer, std::uint32_t number, Acceptance acceptance) {
    const auto found = announced_sends_.find(key_of(peer, number));
    if (found == announced_sends_.end()) return;  // credit came first, or the set has failed
    MessageEnd& send = *found->second;
    if (send.stage == MessageEnd::Stage::offered) {
        end_offer(send);
        if (acceptance == Acceptance::unreadable) matcher_.on_cross_memory_refused(peer);
        if (acceptance != Acceptance::read) return release(send, charge_for(send.size));
        conclude(send, MessageEnd::Outcome::delivered);
        return release_what_fits(peer);
    }
    if (!needs_pairing(send)) {
        release(send, 0);
        return release_what_fits(peer);
    }
    announced_sends_.erase(found);
    send.is_peer_on_device = acceptance == Acceptance::to_device;
    conclude(send, MessageEnd::Outcome::paired);
}

[[gnu::noinline]] void Messenger::on_credit(int peer, std::uint32_t amount) {
    peers_[peer].budget += amount;
    release_what_fits(peer);
}

void Messenger::release_what_fits(int peer) {
    Peer& to = peers_[peer];
    while (!to.held_back.empty() && charge_for(to.held_back.front().size) <= to.budget)
        release(to.held_back.front(), charge_for(to.held_back.front().size));
}

}  // namespace tutti::detail
