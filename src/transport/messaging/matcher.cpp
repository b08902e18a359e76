#include "transport/messaging/matcher.hpp"

#include <algorithm>
#include <memory>

namespace tutti::detail {

namespace {

using Rendezvous = Transfer::Rendezvous;

constexpr std::size_t all_budgets = 8 << 20;
constexpr std::size_t min_budget = 64 << 10;
constexpr std::size_t max_budget = 4 << 20;

// However small its messages, a sender is at most this many ahead on all rails together. A set's history is longer, so
// when the receiver finds a mismatch, the sender still remembers the call.
constexpr std::uint32_t max_frames_ahead = 128;

// Frames for a set that is forgotten are kept like early ones, and use up budget for good.
constexpr std::size_t discarded_sets_remembered = 1024;

}  // namespace

Matcher::Matcher(std::span<Transport* const> transport_of, BlockPool& pool, std::size_t rails)
    : pool_(pool),
      budget_(static_cast<std::uint32_t>(std::clamp(all_budgets / transport_of.size(), min_budget, max_budget))),
      least_charge_(budget_ / std::max(max_frames_ahead / static_cast<std::uint32_t>(rails), 1U)),
      peers_(transport_of.size()),
      message_log_(peers_.size(), max_frames_ahead) {
    routes_.reserve(peers_.size());
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        peers_[peer].budget = budget_;
        if (transport_of[peer] != nullptr) connect(peer, *transport_of[peer]);
    }
}

void Matcher::connect(int peer, Transport& transport) {
    const auto known = std::ranges::find(routes_, &transport, &Route::transport);
    peers_[peer].route = known != routes_.end() ? &*known : &routes_.emplace_back(Route{&transport});
    peers_[peer].max_payload = transport.max_payload();
    peers_[peer].zero_copy = transport.zero_copy();
}

Matcher::~Matcher() {
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        peers_[peer].early.for_each([&](Early& early) { release(peer, early); });
    }
}

// Sending.

bool Matcher::send(Transfer& transfer) {
    Peer& peer = peers_[transfer.peer];
    transfer.rendezvous = Rendezvous::unneeded;
    if (peer.gone) [[unlikely]] {
        error(transfer, TransferError::Cause::gone);
        return false;
    }
    if (peer.sends.empty() && push(transfer) == Push::finished) return true;
    peer.sends.push(transfer);
    owe(transfer.peer);
    return false;
}

Matcher::Push Matcher::push(Transfer& send) {
    Peer& peer = peers_[send.peer];
    if (send.protocol != Protocol::frames) {
        if (const std::optional<Push> outcome = offer(send)) return *outcome;
    }
    do {
        const std::size_t size = std::min(send.remaining, peer.max_payload);
        const bool granted = send.rendezvous == Rendezvous::granted;
        if (!granted && charge(size) > peer.budget) [[unlikely]]
            return request(send);
        const Purpose purpose = granted ? Purpose::granted : Purpose::charged;
        if (!write(send.peer, purpose, send.envelope, {send.from, size})) return Push::no_room;
        if (!granted) {
            peer.budget -= charge(size);
            if (send.envelope.is_tagged()) message_log_.note_sent(send.peer, send.envelope);
        }
        send.from += size;
        send.remaining -= size;
    } while (send.remaining > 0);
    if (send.rendezvous != Rendezvous::unneeded) set_rendezvous(send, Rendezvous::unneeded);
    return Push::finished;
}

bool Matcher::write(int peer, Purpose purpose, const Envelope& envelope, std::span<const std::byte> payload) {
    Peer& to = peers_[peer];
    const FrameHeader frame =
        Header{{envelope.set, envelope.digest, envelope.sequence, envelope.step}, to.credit, purpose}.words();
    if (!to.route->transport->try_send(peer, frame, payload)) return false;
    to.credit = 0;
    to.route->may_be_busy = true;
    advanced_ = true;
    return true;
}

/// Returns true once nothing more is owed to `peer`.
bool Matcher::write_owed(int peer) {
    Peer& to = peers_[peer];
    if (to.answers_due > 0) to.receives.for_each([&](Transfer& receive) { answer(receive); });
    to.sends.find([&](Transfer& send) {
        const Push outcome = push(send);
        if (outcome == Push::finished) {
            to.sends.remove(send);
            send.owner->on_finished(send);
        }
        return outcome == Push::no_room;
    });
    to.heard = false;
    if (to.credit >= budget_ / 2) write(peer, Purpose::credit, {});  // if refused, it rides on a later frame
    return to.sends.empty() && to.answers_due == 0;
}

std::uint32_t Matcher::charge(std::size_t size) const noexcept {
    return std::max(static_cast<std::uint32_t>(size), least_charge_);
}

// Receiving.

bool Matcher::receive(Transfer& transfer) {
    Peer& peer = peers_[transfer.peer];
    transfer.rendezvous = Rendezvous::unneeded;
    if (!peer.early.empty()) {
        if (const Applied outcome = apply_early(transfer); outcome != Applied::unfinished)
            return outcome == Applied::finished;
    }
    peer.receives.push(transfer);
    watch(transfer.peer);
    if (peer.gone) [[unlikely]]
        error(transfer, TransferError::Cause::gone);
    return false;
}

[[gnu::noinline]] Matcher::Applied Matcher::apply_early(Transfer& receive) {
    Applied outcome = Applied::unfinished;
    peers_[receive.peer].early.find([&](Early& early) {
        if (!early.header.envelope.same_message(receive.envelope)) return false;
        outcome = apply(receive, early.header, {early.block.data() + sizeof(Early), early.size});
        release(receive.peer, early);
        return outcome != Applied::unfinished;
    });
    return outcome;
}

[[gnu::flatten]] void Matcher::on_frame(int peer, const FrameHeader& frame, std::span<const std::byte> payload) {
    const Header header = Header::of(frame);
    Peer& from = peers_[peer];
    from.budget += header.credit;
    from.heard = true;
    if (header.purpose == Purpose::credit) return;
    if (header.purpose >= Purpose::grant) return on_answer(from, header.purpose, payload);
    if (header.envelope.is_tagged() && header.purpose == Purpose::charged) message_log_.note_arrival(peer);
    Transfer* receive = from.receives.find([&](Transfer& one) { return one.envelope.same_message(header.envelope); });
    if (receive == nullptr) return keep(peer, frame, payload);
    if (apply(*receive, header, payload) == Applied::finished) {
        from.receives.remove(*receive);
        receive->owner->on_finished(*receive);
    }
}

Matcher::Applied Matcher::apply(Transfer& receive, const Header& header, std::span<const std::byte> payload) {
    Peer& peer = peers_[receive.peer];
    repay(receive.peer, header, payload.size());
    const bool is_note = header.purpose >= Purpose::request;
    const bool fits = is_note || payload.size() <= receive.remaining;
    if (header.envelope.digest != receive.envelope.digest || !fits) [[unlikely]] {
        error(receive, TransferError::Cause::mismatch, header.envelope.digest);
        return Applied::failed;
    }
    if (is_note) {
        on_request(receive, header.purpose, payload);
        return Applied::unfinished;
    }
    receive.store(payload);
    receive.remaining -= payload.size();
    if (receive.remaining > 0) return Applied::unfinished;
    if (std::exchange(receive.rendezvous, Rendezvous::unneeded) == Rendezvous::requested)
        --peer.answers_due;  // credit came first
    return Applied::finished;
}

[[gnu::noinline]] void Matcher::keep(int peer, const FrameHeader& frame, std::span<const std::byte> payload) {
    const Header header = Header::of(frame);
    if (peers_[peer].gone) return;
    // A granted frame without a receive is for one that was cancelled.
    if (header.purpose == Purpose::granted) return;
    if (is_refused(header.envelope)) return drop(peer, header, payload.size());
    BlockPool::Block block = pool_.take(sizeof(Early) + payload.size());
    std::byte* memory = block.data();
    copy_bytes(memory + sizeof(Early), payload.data(), payload.size());
    peers_[peer].early.push(*new (memory) Early{header, payload.size(), std::move(block)});
}

void Matcher::drop(int peer, const Header& header, std::size_t size) {
    if (header.envelope.is_tagged()) message_log_.note_dropped(peer, header.envelope);
    repay(peer, header, size);
}

void Matcher::release(int peer, Early& early) noexcept {
    peers_[peer].early.remove(early);
    const BlockPool::Block block = std::move(early.block);
    std::destroy_at(&early);
}

void Matcher::repay(int peer, const Header& header, std::size_t size) {
    if (header.purpose != Purpose::charged) return;
    peers_[peer].credit += charge(size);
    if (peers_[peer].credit >= budget_ / 2) owe(peer);
}

// Progress.

void Matcher::watch(int peer) {
    if (!peers_[peer].watched) begin_watching(peer);
}

[[gnu::noinline]] void Matcher::begin_watching(int peer) {
    peers_[peer].route->watched.push_back(peer);
    peers_[peer].watched = true;
}

[[gnu::noinline]] void Matcher::owe(int peer) {
    if (!std::exchange(peers_[peer].owed, true)) peers_[peer].route->owed.push_back(peer);
}

void Matcher::prune(Route& route) {
    std::vector<int>& watched = route.watched;
    for (std::size_t at = watched.size(); at-- > 0;) {
        Peer& peer = peers_[watched[at]];
        if (!peer.receives.empty() || peer.starving > 0) continue;
        peer.watched = false;
        watched[at] = watched.back();
        watched.pop_back();
    }
}

bool Matcher::poll(bool all) {
    advanced_ = false;
    for (Route& route : routes_) {
        prune(route);
        if (!all && route.watched.empty() && route.owed.empty() && !route.is_busy()) continue;
        if (route.transport->poll(route.watched, *this)) advanced_ = route.may_be_busy = true;
        if (!route.owed.empty()) write_owed(route);
    }
    return advanced_;
}

[[gnu::noinline]] void Matcher::write_owed(Route& route) {
    std::erase_if(route.owed, [&](int peer) {
        advanced_ |= peers_[peer].heard;  // a request that was put off is due on the next call
        peers_[peer].owed = !write_owed(peer);
        return !peers_[peer].owed;
    });
}

/// No credit goes back meanwhile, so a peer that keeps sending cannot make this last.
void Matcher::take_in_all() {
    for (const Route& route : routes_) {
        std::vector<int> reached;
        for (int peer = 0; peer < std::ssize(peers_); ++peer) {
            if (peers_[peer].route == &route && !peers_[peer].gone) reached.push_back(peer);
        }
        while (route.transport->poll(reached, *this)) {
        }
    }
}

bool Matcher::busy() {
    for (Route& route : routes_) {  // NOLINT(readability-use-anyofallof): that is unrolled, which is slow for so few
        if (route.is_busy()) return true;
    }
    return false;
}

bool Matcher::arm() {
    return std::ranges::all_of(routes_, [&](Route& route) {
        prune(route);
        return route.transport->arm(route.watched);
    });
}

void Matcher::disarm() {
    for (const Route& route : routes_) route.transport->disarm();
}

bool Matcher::flush() {
    bool flushed = true;
    for (const Route& route : routes_) flushed &= route.transport->flush();
    return flushed;
}

// Failures.

void Matcher::cancel(Transfer& transfer) noexcept {
    Peer& peer = peers_[transfer.peer];
    if (peer.sends.find([&](Transfer& send) { return &send == &transfer; }) != nullptr) {
        if (transfer.rendezvous == Rendezvous::shown) peer.zero_copy->close(transfer.ticket, ZeroCopy::Ending::shut);
        set_rendezvous(transfer, Rendezvous::unneeded);
        peer.sends.remove(transfer);
    } else {
        if (transfer.owes_answer()) --peer.answers_due;
        transfer.rendezvous = Rendezvous::unneeded;
        peer.receives.remove(transfer);
    }
}

[[gnu::cold, gnu::noinline]] void Matcher::error(Transfer& transfer, TransferError::Cause cause,
                                                 std::uint64_t digest) noexcept {
    cancel(transfer);
    transfer.owner->on_transfer_error({cause, transfer.peer, digest});
}

void Matcher::ping_awaited(int most_missed) {
    for (int rank = 0; rank < std::ssize(peers_); ++rank) {
        Peer& peer = peers_[rank];
        if (peer.receives.empty() && peer.sends.empty()) continue;
        peer.route->may_be_busy = true;
        if (peer.route->transport->ping(rank)) {
            peer.missed_pings = 0;
        } else if (++peer.missed_pings == most_missed) {
            on_broken(rank, "nothing has come back over the network within TUTTI_LIVENESS");
        }
    }
}

void Matcher::peer_gone(int peer) {
    Peer& gone = peers_[peer];
    if (gone.gone) return;
    gone.route->transport->forget(peer);
    while (gone.route->transport->poll({&peer, 1}, *this)) {
    }
    gone.gone = true;
    for (const Queue<Transfer>* transfers : {&gone.sends, &gone.receives})
        transfers->for_each([&](Transfer& transfer) { error(transfer, TransferError::Cause::gone); });
}

template <class Test>
void Matcher::drop_early(std::span<const int> peers, Test test) {
    for (const int peer : peers) {
        peers_[peer].early.for_each([&](Early& early) {
            if (!test(early.header.envelope)) return;
            drop(peer, early.header, early.size);
            release(peer, early);
        });
    }
}

void Matcher::refuse(std::uint64_t set, std::uint32_t horizon, std::span<const int> members) {
    if (const auto [known, is_new] = horizons_.try_emplace(set, horizon); known->second) known->second = horizon;
    drop_early(members, [&](const Envelope& envelope) { return is_refused(envelope); });
}

void Matcher::discard(std::uint64_t set, std::span<const int> members) {
    horizons_[set].reset();
    discarded_.push_back(set);
    if (discarded_.size() > discarded_sets_remembered) {
        horizons_.erase(discarded_.front());
        discarded_.pop_front();
    }
    drop_early(members, [&](const Envelope& envelope) { return envelope.set == set; });
}

std::optional<int> Matcher::unreceived_tag(std::uint64_t set, int peer) const noexcept {
    const Early* const found = peers_[peer].early.find(
        [&](const Early& early) { return early.header.envelope.set == set && early.header.envelope.is_tagged(); });
    return found != nullptr ? std::optional(static_cast<int>(found->header.envelope.sequence)) : std::nullopt;
}

std::vector<MessageLog::Entry> Matcher::unreceived() const {
    std::vector<MessageLog::Entry> entries = message_log_.dropped();
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        peers_[peer].early.for_each([&](const Early& early) {
            const Envelope& envelope = early.header.envelope;
            if (envelope.is_tagged()) entries.push_back(MessageLog::Entry::of(peer, envelope));
        });
    }
    return entries;
}

bool Matcher::is_refused(const Envelope& envelope) const {
    const auto found = horizons_.find(envelope.set);
    if (found == horizons_.end()) return false;
    if (!found->second || envelope.is_tagged()) return true;
    return static_cast<std::int32_t>(envelope.sequence - *found->second) >= 0;
}

void Matcher::on_broken(int peer, std::string_view reason) { breakages_.push_back({peer, std::string(reason)}); }

}  // namespace tutti::detail
