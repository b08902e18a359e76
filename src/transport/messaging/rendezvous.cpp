// The part of `Exchange` in which a sender asks and its receiver answers.
#include <algorithm>
#include <cstring>

#include "transport/messaging/matcher.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

struct LoanNote {
    std::uint64_t ticket = 0;
    Loan loan{};
};

template <class Note>
Note read_note(std::span<const std::byte> payload) noexcept {
    Note note{};
    if (payload.size() >= sizeof note) std::memcpy(&note, payload.data(), sizeof note);
    return note;
}

}  // namespace

template <class Note>
bool Exchange::write_note(Purpose purpose, const Transfer& transfer, const Note& note) {
    return write(transfer.peer, purpose, transfer.envelope, std::as_bytes(std::span(&note, 1)));
}

// Asking.

/// The budget is spent.
[[gnu::noinline]] Exchange::Push Exchange::request(Transfer& send) {
    using enum Transfer::Leave;
    Peer& peer = peers_[send.peer];
    if (send.leave == unneeded) {
        set_leave(send, needed);
        peer.heard = advanced_ = true;
    }
    if (send.leave == needed && !peer.heard) {
        send.ticket = ++last_ticket_;
        if (!write_note(Purpose::request, send, send.ticket)) return Push::no_room;
        set_leave(send, requested);
    }
    return Push::starved;
}

/// Returns nothing if the message is to go in frames.
[[gnu::noinline]] std::optional<Exchange::Push> Exchange::offer(Transfer& send) {
    using enum Transfer::Leave;
    if (send.leave == shown || send.leave == lent) return Push::starved;
    const Peer& peer = peers_[send.peer];
    const std::span bytes(send.from, send.remaining);
    send.ticket = ++last_ticket_;
    if (const auto window =
            peer.windows != nullptr ? peer.windows->open(send.peer, send.ticket, bytes) : std::nullopt) {
        if (!write_note(Purpose::window, send, *window)) {
            peer.windows->close(send.ticket, Windows::Ending::unwatched);
            return Push::no_room;
        }
        set_leave(send, shown);
    } else if (send.conveyance == Conveyance::loan && peer.borrows && peer.route->transport->favours_loan(send.peer)) {
        if (!write_note(Purpose::loan, send, LoanNote{send.ticket, {bytes, send.seal}})) return Push::no_room;
        set_leave(send, lent);
    } else {
        send.conveyance = Conveyance::frames;
        return std::nullopt;
    }
    return Push::starved;
}

[[gnu::noinline]] void Exchange::on_answer(Peer& from, Purpose purpose, std::span<const std::byte> note) {
    using enum Transfer::Leave;
    const auto ticket = read_note<std::uint64_t>(note);
    Transfer* send = from.sends.find([&](Transfer& one) {
        return one.ticket == ticket && (one.leave == requested || one.leave == lent || one.leave == shown);
    });
    if (send == nullptr) return;
    const bool is_granted = purpose == Purpose::grant;
    if (send->leave == shown)
        from.windows->close(ticket, is_granted ? Windows::Ending::refused : Windows::Ending::unwatched);
    if (is_granted) {
        if (send->leave == lent) from.borrows = false;
        send->conveyance = Conveyance::frames;
        return set_leave(*send, granted);
    }
    set_leave(*send, unneeded);
    from.sends.remove(*send);
    send->owner->on_finished(*send);
}

[[gnu::noinline]] void Exchange::set_leave(Transfer& send, Transfer::Leave leave) noexcept {
    using enum Transfer::Leave;
    const auto starves = [](Transfer::Leave one) { return static_cast<int>(one != unneeded && one != granted); };
    Peer& peer = peers_[send.peer];
    if (send.leave == lent) Loan::break_seal(send.seal);
    peer.starving += starves(leave) - starves(send.leave);
    send.leave = leave;
    if (peer.starving > 0) watch(send.peer);
}

// Answering.

[[gnu::noinline]] void Exchange::on_request(Transfer& receive, Purpose purpose, std::span<const std::byte> note) {
    bool is_taken = false;
    if (purpose == Purpose::window) is_taken = take_through_window(receive, read_note<Window>(note));
    if (purpose == Purpose::loan) {
        const Loan loan = read_note<LoanNote>(note).loan;
        is_taken = loan.size() == receive.remaining && loan.copy_to(receive.to);
    }
    receive.leave = is_taken ? Transfer::Leave::taken : Transfer::Leave::requested;
    receive.ticket = read_note<std::uint64_t>(note);
    ++peers_[receive.peer].answers_due;
    owe(receive.peer);
}

/// Returns false if the window is out of reach, and nothing has been touched. Or if it was shut, and rubbish may have
/// been folded: but then the sender has failed the operation, and the grant that follows brings no frames.
bool Exchange::take_through_window(const Transfer& receive, const Window& window) {
    Windows& windows = *peers_[receive.peer].windows;
    const std::byte* const bytes =
        window.size == receive.remaining ? windows.look_through(receive.peer, window) : nullptr;
    if (bytes == nullptr) return false;
    receive.land({bytes, window.size});
    return windows.has_stayed_open(receive.peer, window);
}

/// A receive that has taken an offer ends only when it has returned it, so that nothing is owed after an operation.
void Exchange::answer(Transfer& receive) {
    if (!receive.owes_answer()) return;
    const bool returns = receive.leave == Transfer::Leave::taken;
    if (!write_note(returns ? Purpose::returned : Purpose::grant, receive, receive.ticket)) return;
    receive.leave = Transfer::Leave::granted;
    --peers_[receive.peer].answers_due;
    if (!returns) return;
    peers_[receive.peer].receives.remove(receive);
    receive.owner->on_finished(receive);
}

}  // namespace tutti::detail
