// The part of `Matcher` that handles requests and their answers.
#include <algorithm>

#include "transport/messaging/matcher.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

struct CrossMemoryOffer {
    std::uint64_t request_id = 0;
    CrossMemoryRange range{};
};

}  // namespace

template <class Control>
bool Matcher::write_control(FrameType type, const Transfer& transfer, const Control& control) {
    return write(transfer.peer, type, transfer.envelope, std::as_bytes(std::span(&control, 1)));
}

// The sender.

/// For a send that finds the budget spent. The request waits until the credit that has arrived is counted.
[[gnu::noinline]] Matcher::Push Matcher::request(Transfer& send) {
    using enum Transfer::Rendezvous;
    Peer& peer = peers_[send.peer];
    if (send.rendezvous == none) {
        set_rendezvous(send, needed);
        peer.heard = advanced_ = true;
    }
    if (send.rendezvous == needed && !peer.heard) {
        send.request_id = ++last_request_id_;
        if (!write_control(FrameType::request, send, send.request_id)) return Push::no_room;
        set_rendezvous(send, requested);
    }
    return Push::blocked;
}

/// Returns nothing if the message is to go in frames.
[[gnu::noinline]] std::optional<Matcher::Push> Matcher::offer(Transfer& send) {
    using enum Transfer::Rendezvous;
    if (send.rendezvous != none) return Push::blocked;  // it has been offered
    const Peer& peer = peers_[send.peer];
    if (peer.route->transport->is_full(send.peer)) return Push::no_room;  // before the bytes are copied or registered
    const std::span bytes(send.from, send.remaining);
    send.request_id = ++last_request_id_;
    if (const auto range =
            peer.zero_copy != nullptr ? peer.zero_copy->expose(send.peer, send.request_id, bytes) : std::nullopt) {
        if (!write_control(FrameType::mapped, send, *range)) {
            peer.zero_copy->withdraw(send.request_id, ZeroCopy::Outcome::released);
            return Push::no_room;
        }
        set_rendezvous(send, offered_mapped);
    } else if (send.protocol == Protocol::cross_memory && prefers_cross_memory(send.peer)) {
        if (!write_control(FrameType::cross_memory, send, CrossMemoryOffer{send.request_id, {bytes, send.cookie}}))
            return Push::no_room;
        set_rendezvous(send, offered_cross_memory);
    } else {
        RemoteReads* const remote = peer.route->transport->remote_reads();
        const auto description = remote != nullptr ? remote->expose(send.peer, send.request_id, bytes) : bytes.first(0);
        if (description.empty()) {
            send.protocol = Protocol::frames;
            return std::nullopt;
        }
        if (!write(send.peer, FrameType::remote, send.envelope, description)) {
            remote->withdraw(send.request_id);
            return Push::no_room;
        }
        set_rendezvous(send, offered_remote);
    }
    return Push::blocked;
}

[[gnu::noinline]] void Matcher::on_answer(Peer& from, FrameType type, std::span<const std::byte> control) {
    using enum Transfer::Rendezvous;
    const auto request_id = read_control<std::uint64_t>(control);
    const auto find_among = [&](SendsByRequest& sends) {
        const auto found = sends.find(request_id);
        return found != sends.end() ? &*found : nullptr;
    };
    Transfer* send = find_among(from.sends.offered);
    if (send == nullptr) send = find_among(from.sends.requested);
    if (send == nullptr) return;
    const bool is_granted = type == FrameType::grant;
    if (send->rendezvous == offered_mapped)
        from.zero_copy->withdraw(request_id, is_granted ? ZeroCopy::Outcome::unreachable : ZeroCopy::Outcome::released);
    if (is_granted) {
        if (send->rendezvous == offered_cross_memory) from.allows_cross_memory = false;
        if (send->protocol != Protocol::gathered) send->protocol = Protocol::frames;
        set_rendezvous(*send, granted);
        return from.sends.file(*send);
    }
    set_rendezvous(*send, none);
    from.sends.remove(*send);
    send->owner->on_finished(*send);
}

[[gnu::noinline]] void Matcher::set_rendezvous(Transfer& send, Transfer::Rendezvous rendezvous) noexcept {
    using enum Transfer::Rendezvous;
    const auto is_blocked = [](Transfer::Rendezvous one) { return static_cast<int>(one != none && one != granted); };
    if (send.rendezvous == offered_cross_memory) CrossMemoryRange::invalidate(send.cookie);
    if (send.rendezvous == offered_remote)
        peers_[send.peer].route->transport->remote_reads()->withdraw(send.request_id);
    add_waits(send.peer, is_blocked(rendezvous) - is_blocked(send.rendezvous));
    send.rendezvous = rendezvous;
}

// The receiver.

[[gnu::noinline]] void Matcher::on_request(Transfer& receive, FrameType type, std::span<const std::byte> control) {
    receive.request_id = read_control<std::uint64_t>(control);
    if (type == FrameType::remote && start_remote_read(receive, control)) return;
    bool has_read = false;
    if (type == FrameType::mapped) has_read = read_mapped(receive, read_control<MappedRange>(control));
    if (type == FrameType::cross_memory) {
        const CrossMemoryRange range = read_control<CrossMemoryOffer>(control).range;
        has_read = range.size() == receive.remaining &&
                   (receive.scattered.empty() ? range.copy_to(receive.to) : range.copy_to(receive.scattered));
        if (has_read) receive.scattered = {};
    }
    owe_answer(receive, has_read);
}

/// A receive that only copies is read straight into its buffer.
bool Matcher::start_remote_read(Transfer& receive, std::span<const std::byte> description) {
    RemoteReads* const remote = peers_[receive.peer].route->transport->remote_reads();
    const bool only_copies = receive.receive_action == nullptr || receive.receive_action == stream_received;
    if (remote == nullptr ||
        !remote->start(receive.peer, description, only_copies ? receive.to : nullptr, receive.remaining, &receive))
        return false;
    receive.rendezvous = Transfer::Rendezvous::reading;
    return true;
}

/// After a read that has failed, the whole message comes in frames, unless its sender has given it up.
void Matcher::on_read(void* token, std::span<const std::byte> bytes) {
    Transfer& receive = *static_cast<Transfer*>(token);
    if (!bytes.empty() && bytes.data() != receive.to) receive.store(bytes);
    owe_answer(receive, !bytes.empty());
}

void Matcher::owe_answer(Transfer& receive, bool has_read) {
    receive.rendezvous = has_read ? Transfer::Rendezvous::read : Transfer::Rendezvous::requested;
    if (!receive.hook.is_linked()) peers_[receive.peer].answers_due.push_back(receive);
    mark_pending(receive.peer);
}

/// Returns false if the range cannot be mapped, in which case nothing was written. It also does if the sender has
/// revoked the range meanwhile: the output may then be wrong, but the operation has failed, and no frames follow the
/// grant.
bool Matcher::read_mapped(Transfer& receive, const MappedRange& range) {
    ZeroCopy& zero_copy = *peers_[receive.peer].zero_copy;
    const std::byte* const bytes = range.size == receive.remaining ? zero_copy.locate(receive.peer, range) : nullptr;
    if (bytes == nullptr) return false;
    receive.owner->store_whole(receive, {bytes, range.size});
    return zero_copy.is_still_exposed(receive.peer, range);
}

/// A receive that has read an offer ends only once it has said so, so that a finished operation leaves nothing to send.
/// Returns false if the transport has no room.
bool Matcher::answer(Transfer& receive) {
    const bool has_read = receive.rendezvous == Transfer::Rendezvous::read;
    if (!write_control(has_read ? FrameType::done : FrameType::grant, receive, receive.request_id)) return false;
    receive.rendezvous = Transfer::Rendezvous::granted;
    receive.hook.unlink();
    if (!has_read) return true;
    peers_[receive.peer].receives.remove(receive);
    receive.owner->on_finished(receive);
    return true;
}

}  // namespace tutti::detail
