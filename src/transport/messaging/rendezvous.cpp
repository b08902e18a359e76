// The part of `Matcher` in which a sender asks and its receiver answers.
#include <algorithm>
#include <cstring>

#include "transport/messaging/matcher.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

struct CrossMemoryOffer {
    std::uint64_t ticket = 0;
    CrossMemoryRange loan{};
};

template <class Note>
Note read_note(std::span<const std::byte> payload) noexcept {
    Note note{};
    if (payload.size() >= sizeof note) std::memcpy(&note, payload.data(), sizeof note);
    return note;
}

}  // namespace

template <class Note>
bool Matcher::write_note(Purpose purpose, const Transfer& transfer, const Note& note) {
    return write(transfer.peer, purpose, transfer.envelope, std::as_bytes(std::span(&note, 1)));
}

// Asking.

/// The budget is spent.
[[gnu::noinline]] Matcher::Push Matcher::request(Transfer& send) {
    using enum Transfer::Rendezvous;
    Peer& peer = peers_[send.peer];
    if (send.rendezvous == unneeded) {
        set_rendezvous(send, needed);
        peer.heard = advanced_ = true;
    }
    if (send.rendezvous == needed && !peer.heard) {
        send.ticket = ++last_ticket_;
        if (!write_note(Purpose::request, send, send.ticket)) return Push::no_room;
        set_rendezvous(send, requested);
    }
    return Push::starved;
}

/// Returns nothing if the message is to go in frames.
[[gnu::noinline]] std::optional<Matcher::Push> Matcher::offer(Transfer& send) {
    using enum Transfer::Rendezvous;
    if (send.rendezvous == shown || send.rendezvous == lent) return Push::starved;
    const Peer& peer = peers_[send.peer];
    const std::span bytes(send.from, send.remaining);
    send.ticket = ++last_ticket_;
    if (const auto window =
            peer.zero_copy != nullptr ? peer.zero_copy->open(send.peer, send.ticket, bytes) : std::nullopt) {
        if (!write_note(Purpose::window, send, *window)) {
            peer.zero_copy->close(send.ticket, ZeroCopy::Ending::unwatched);
            return Push::no_room;
        }
        set_rendezvous(send, shown);
    } else if (send.protocol == Protocol::loan && peer.borrows && peer.route->transport->favours_loan(send.peer)) {
        if (!write_note(Purpose::loan, send, CrossMemoryOffer{send.ticket, {bytes, send.seal}})) return Push::no_room;
        set_rendezvous(send, lent);
    } else {
        send.protocol = Protocol::frames;
        return std::nullopt;
    }
    return Push::starved;
}

[[gnu::noinline]] void Matcher::on_answer(Peer& from, Purpose purpose, std::span<const std::byte> note) {
    using enum Transfer::Rendezvous;
    const auto ticket = read_note<std::uint64_t>(note);
    Transfer* send = from.sends.find([&](Transfer& one) {
        return one.ticket == ticket &&
               (one.rendezvous == requested || one.rendezvous == lent || one.rendezvous == shown);
    });
    if (send == nullptr) return;
    const bool is_granted = purpose == Purpose::grant;
    if (send->rendezvous == shown)
        from.zero_copy->close(ticket, is_granted ? ZeroCopy::Ending::refused : ZeroCopy::Ending::unwatched);
    if (is_granted) {
        if (send->rendezvous == lent) from.borrows = false;
        send->protocol = Protocol::frames;
        return set_rendezvous(*send, granted);
    }
    set_rendezvous(*send, unneeded);
    from.sends.remove(*send);
    send->owner->on_finished(*send);
}

[[gnu::noinline]] void Matcher::set_rendezvous(Transfer& send, Transfer::Rendezvous rendezvous) noexcept {
    using enum Transfer::Rendezvous;
    const auto starves = [](Transfer::Rendezvous one) { return static_cast<int>(one != unneeded && one != granted); };
    Peer& peer = peers_[send.peer];
    if (send.rendezvous == lent) CrossMemoryRange::break_seal(send.seal);
    peer.starving += starves(rendezvous) - starves(send.rendezvous);
    send.rendezvous = rendezvous;
    if (peer.starving > 0) watch(send.peer);
}

// Answering.

[[gnu::noinline]] void Matcher::on_request(Transfer& receive, Purpose purpose, std::span<const std::byte> note) {
    bool is_taken = false;
    if (purpose == Purpose::window) is_taken = take_zero_copy(receive, read_note<MappedRange>(note));
    if (purpose == Purpose::loan) {
        const CrossMemoryRange loan = read_note<CrossMemoryOffer>(note).loan;
        is_taken = loan.size() == receive.remaining && loan.copy_to(receive.to);
    }
    receive.rendezvous = is_taken ? Transfer::Rendezvous::taken : Transfer::Rendezvous::requested;
    receive.ticket = read_note<std::uint64_t>(note);
    ++peers_[receive.peer].answers_due;
    owe(receive.peer);
}

/// Returns false if the window is out of reach, and nothing has been touched. Or if it was shut, and rubbish may have
/// been folded: but then the sender has failed the operation, and the grant that follows brings no frames.
bool Matcher::take_zero_copy(Transfer& receive, const MappedRange& window) {
    ZeroCopy& zero_copy = *peers_[receive.peer].zero_copy;
    const std::byte* const bytes =
        window.size == receive.remaining ? zero_copy.look_through(receive.peer, window) : nullptr;
    if (bytes == nullptr) return false;
    receive.store({bytes, window.size});
    return zero_copy.has_stayed_open(receive.peer, window);
}

/// A receive that has taken an offer ends only when it has returned it, so that nothing is owed after an operation.
void Matcher::answer(Transfer& receive) {
    if (!receive.owes_answer()) return;
    const bool returns = receive.rendezvous == Transfer::Rendezvous::taken;
    if (!write_note(returns ? Purpose::returned : Purpose::grant, receive, receive.ticket)) return;
    receive.rendezvous = Transfer::Rendezvous::granted;
    --peers_[receive.peer].answers_due;
    if (!returns) return;
    peers_[receive.peer].receives.remove(receive);
    receive.owner->on_finished(receive);
}

}  // namespace tutti::detail
