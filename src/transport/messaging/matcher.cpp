#include "transport/messaging/matcher.hpp"

#include <algorithm>
#include <memory>

#include "transport/messaging/messenger.hpp"

namespace tutti::detail {

namespace {

using Rendezvous = Transfer::Rendezvous;

constexpr std::size_t all_budgets = 8 << 20;
constexpr std::size_t min_budget = 64 << 10;
constexpr std::size_t max_budget = 4 << 20;

// However small its transfers, a sender is at most this many ahead on all rails together. A set's history is longer, so
// when the receiver finds a mismatch, the sender still remembers the call.
constexpr std::uint32_t max_frames_ahead = 128;

// Frames for a set that is no longer remembered are kept as unexpected, and use up budget for good.
constexpr std::size_t discarded_sets_remembered = 1024;

}  // namespace

Matcher::Matcher(std::span<Transport* const> transport_of, BlockPool& pool, std::size_t rails)
    : pool_(pool),
      budget_(static_cast<std::uint32_t>(std::clamp(all_budgets / transport_of.size(), min_budget, max_budget))),
      least_charge_(budget_ / std::max(max_frames_ahead / static_cast<std::uint32_t>(rails), 1U)),
      peers_(transport_of.size()) {
    routes_.reserve(peers_.size());
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        peers_[peer].budget = budget_;
        if (transport_of[peer] != nullptr) connect(peer, *transport_of[peer]);
    }
}

void Matcher::connect(int peer, Transport& transport) {
    const auto known = std::ranges::find(routes_, &transport, &Route::transport);
    peers_[peer].route = known != routes_.end() ? &*known : &routes_.emplace_back(Route{&transport});
    peers_[peer].route->peers.push_back(peer);
    // Marking a peer then never allocates.
    peers_[peer].route->watched.reserve(peers_[peer].route->peers.capacity());
    peers_[peer].route->pending.reserve(peers_[peer].route->peers.capacity());
    peers_[peer].max_payload = transport.max_payload();
    peers_[peer].pipelined_payload = transport.pipelined_payload();
    peers_[peer].zero_copy = transport.zero_copy();
}

Matcher::~Matcher() {
    for (int peer = 0; peer < std::ssize(peers_); ++peer) {
        while (Unexpected* const unexpected = peers_[peer].unexpected.any()) release(peer, *unexpected);
    }
}

// Sending.

bool Matcher::send(Transfer& transfer) {
    Peer& peer = peers_[transfer.peer];
    transfer.rendezvous = Rendezvous::none;
    if (peer.gone) [[unlikely]] {
        fail(transfer, TransferError::Cause::gone);
        return false;
    }
    if (peer.sends.count == 0 && push(transfer) == Push::finished) return true;
    add_waiting(transfer);
    return false;
}

bool Matcher::send_at_once(int peer, const Envelope& envelope, std::span<const std::byte> bytes, Protocol protocol) {
    Peer& to = peers_[peer];
    if (to.gone || to.sends.count > 0 || bytes.size() > to.max_payload || charge(bytes.size()) > to.budget)
        return false;
    if (protocol != Protocol::frames && (protocol != Protocol::mapped || may_offer(to, bytes.data()))) return false;
    if (!write(peer, FrameType::eager, envelope, bytes)) return false;
    to.budget -= charge(bytes.size());
    return true;
}

bool Matcher::may_offer(const Peer& to, const std::byte* data) noexcept {
    return to.zero_copy != nullptr ? to.zero_copy->may_expose(data) : to.route->transport->remote_reads() != nullptr;
}

[[gnu::noinline]] void Matcher::add_waiting(Transfer& send) {
    peers_[send.peer].sends.file(send);
    mark_pending(send.peer);
}

void Matcher::WaitingSends::file(Transfer& send) noexcept {
    remove(send);
    send.is_waiting_send = true;
    ++count;
    if (send.rendezvous == Rendezvous::none || send.rendezvous == Rendezvous::granted) return writable.push_back(send);
    if (send.rendezvous == Rendezvous::needed) return unrequested.push_back(send);
    (send.rendezvous == Rendezvous::requested ? requested : offered).insert(send);
}

void Matcher::WaitingSends::remove(Transfer& send) noexcept {
    if (!std::exchange(send.is_waiting_send, false)) return;
    --count;
    send.hook.unlink();
    send.in_tree.unlink();
}

Transfer* Matcher::WaitingSends::any() noexcept {
    if (!offered.empty()) return &*offered.begin();
    if (!requested.empty()) return &*requested.begin();
    if (!unrequested.empty()) return &unrequested.front();
    return writable.empty() ? nullptr : &writable.front();
}

template <bool Gathers>
[[gnu::always_inline]] inline Matcher::Push Matcher::push_frames(Transfer& send) {
    Peer& peer = peers_[send.peer];
    do {
        std::size_t size = std::min(send.remaining, peer.max_payload);
        if constexpr (Gathers) {
            const std::span<const std::byte> adjacent = send.scattered.front(size);
            send.from = adjacent.data();
            size = adjacent.size();
        }
        const bool granted = send.rendezvous == Rendezvous::granted;
        if (!granted && charge(size) > peer.budget) [[unlikely]]
            return request(send);
        const FrameType type = granted ? FrameType::granted : FrameType::eager;
        if (!write(send.peer, type, send.envelope, {send.from, size})) return Push::no_room;
        if (!granted) peer.budget -= charge(size);
        if constexpr (Gathers) send.scattered.advance(size);
        send.from += size;
        send.remaining -= size;
    } while (send.remaining > 0);
    if (send.rendezvous != Rendezvous::none) set_rendezvous(send, Rendezvous::none);
    return Push::finished;
}

Matcher::Push Matcher::push(Transfer& send) {
    if (send.protocol != Protocol::frames) {
        if (send.protocol == Protocol::gathered) return push_gathered(send);
        if (const std::optional<Push> outcome = offer(send)) return *outcome;
    }
    return push_frames<false>(send);
}

[[gnu::noinline]] Matcher::Push Matcher::push_gathered(Transfer& send) { return push_frames<true>(send); }

bool Matcher::write(int peer, FrameType type, const Envelope& envelope, std::span<const std::byte> payload) {
    Peer& to = peers_[peer];
    const FrameHeader frame =
        FrameLabel{{envelope.set, envelope.digest, envelope.sequence, envelope.step}, to.credit, type}.words();
    if (!to.route->transport->try_send(peer, frame, payload)) return false;
    to.credit = 0;
    to.route->may_be_busy = true;
    advanced_ = true;
    return true;
}

/// Stops at the first send that gets no further, since those behind it wait for the same.
template <class Sends>
void Matcher::push_from(Sends& sends) {
    while (!sends.empty()) {
        Transfer& send = *sends.begin();
        const Rendezvous before = send.rendezvous;
        if (push(send) == Push::finished) {
            peers_[send.peer].sends.remove(send);
            send.owner->on_finished(send);
        } else if (send.rendezvous != before) {
            peers_[send.peer].sends.file(send);
        } else {
            return;
        }
    }
}

/// Returns true once nothing is left to write to `peer`.
bool Matcher::write_pending(int peer) {
    Peer& to = peers_[peer];
    while (!to.answers_due.empty() && answer(to.answers_due.front())) {
    }
    push_from(to.sends.requested);
    push_from(to.sends.unrequested);
    push_from(to.sends.writable);
    to.heard = false;
    if (to.credit >= budget_ / 2) write_credit(peer);
    return (messenger_ == nullptr || to.gone || messenger_->write_pending(peer)) && to.sends.count == 0 &&
           to.answers_due.empty();
}

/// If the transport refuses, a later frame carries it.
[[gnu::noinline]] void Matcher::write_credit(int peer) { write(peer, FrameType::credit, {}); }

std::uint32_t Matcher::charge(std::size_t size) const noexcept {
    return std::max(static_cast<std::uint32_t>(size), least_charge_);
}

// Receiving.

bool Matcher::receive(Transfer& transfer) {
    Peer& peer = peers_[transfer.peer];
    transfer.rendezvous = Rendezvous::none;
    if (!peer.unexpected.empty()) {
        if (const Applied outcome = apply_unexpected(transfer); outcome != Applied::unfinished)
            return outcome == Applied::finished;
    }
    peer.receives.push(transfer);
    watch(transfer.peer);
    if (peer.gone) [[unlikely]]
        fail(transfer, TransferError::Cause::gone);
    return false;
}

[[gnu::noinline]] Matcher::Applied Matcher::apply_unexpected(Transfer& receive) {
    while (Unexpected* const unexpected = peers_[receive.peer].unexpected.find(receive.envelope)) {
        const Applied outcome =
            apply(receive, *unexpected, {unexpected->block.data() + sizeof(Unexpected), unexpected->size});
        release(receive.peer, *unexpected);
        if (outcome != Applied::unfinished) return outcome;
    }
    return Applied::unfinished;
}

[[gnu::flatten]] void Matcher::on_frame(int peer, const FrameHeader& frame, std::span<const std::byte> payload) {
    const FrameLabel header = FrameLabel::of(frame);
    Peer& from = peers_[peer];
    from.budget += header.credit;
    from.heard = true;
    if (header.type == FrameType::credit) return;
    if (header.type >= FrameType::grant) return on_other_frame(peer, frame, payload);
    Transfer* receive = from.receives.find(header.envelope);
    if (receive == nullptr) return keep_unexpected(peer, frame, payload);
    if (apply(*receive, header, payload) == Applied::finished) {
        from.receives.remove(*receive);
        receive->owner->on_finished(*receive);
    }
}

[[gnu::flatten, gnu::noinline]] void Matcher::on_other_frame(int peer, const FrameHeader& frame,
                                                             std::span<const std::byte> payload) {
    const FrameLabel header = FrameLabel::of(frame);
    if (header.type <= FrameType::done) return on_answer(peers_[peer], header.type, payload);
    if (!peers_[peer].gone) messenger_->on_frame(peer, header, payload);
}

Matcher::Applied Matcher::apply(Transfer& receive, const FrameLabel& header, std::span<const std::byte> payload) {
    return_credit(receive.peer, header, payload.size());
    const bool is_control = header.type >= FrameType::request;
    const bool fits = is_control || payload.size() <= receive.remaining;
    if (header.envelope.digest != receive.envelope.digest || !fits) [[unlikely]] {
        fail(receive, TransferError::Cause::mismatch, header.envelope.digest);
        return Applied::failed;
    }
    if (is_control) {
        on_request(receive, header.type, payload);
        return Applied::unfinished;
    }
    receive.store(payload);
    receive.remaining -= payload.size();
    if (receive.remaining > 0) return Applied::unfinished;
    if (std::exchange(receive.rendezvous, Rendezvous::none) == Rendezvous::requested)
        receive.hook.unlink();  // credit came first
    return Applied::finished;
}

[[gnu::noinline]] void Matcher::keep_unexpected(int peer, const FrameHeader& frame,
                                                std::span<const std::byte> payload) {
    const FrameLabel header = FrameLabel::of(frame);
    if (peers_[peer].gone) return;
    // A granted frame without a receive is for one that was cancelled.
    if (header.type == FrameType::granted) return;
    if (is_refused(header.envelope)) return return_credit(peer, header, payload.size());
    BlockPool::Block block = pool_.take(sizeof(Unexpected) + payload.size());
    std::byte* memory = block.data();
    copy_bytes(memory + sizeof(Unexpected), payload.data(), payload.size());
    peers_[peer].unexpected.push(*new (memory) Unexpected{header, payload.size(), std::move(block)});
}

void Matcher::release(int peer, Unexpected& unexpected) noexcept {
    peers_[peer].unexpected.remove(unexpected);
    const BlockPool::Block block = std::move(unexpected.block);
    std::destroy_at(&unexpected);
}

void Matcher::return_credit(int peer, const FrameLabel& header, std::size_t size) {
    if (header.type != FrameType::eager) return;
    peers_[peer].credit += charge(size);
    if (peers_[peer].credit >= budget_ / 2) mark_pending(peer);
}

// Progress.

void Matcher::watch(int peer) {
    if (!peers_[peer].watched) begin_watching(peer);
}

[[gnu::noinline]] void Matcher::begin_watching(int peer) {
    peers_[peer].route->watched.push_back(peer);
    peers_[peer].watched = true;
}

[[gnu::noinline]] void Matcher::mark_pending(int peer) {
    if (!std::exchange(peers_[peer].pending, true)) peers_[peer].route->pending.push_back(peer);
}

void Matcher::add_waits(int peer, int change) {
    (peer == any_peer ? waits_for_any_ : peers_[peer].waits) += change;
    if (peer != any_peer && change > 0) watch(peer);
}

std::span<const int> Matcher::awaited_peers(Route& route) {
    if (waits_for_any_ > 0) [[unlikely]]
        return route.peers;
    std::vector<int>& watched = route.watched;
    for (std::size_t at = watched.size(); at-- > 0;) {
        Peer& peer = peers_[watched[at]];
        if (!peer.receives.empty() || peer.waits > 0) continue;
        peer.watched = false;
        watched[at] = watched.back();
        watched.pop_back();
    }
    return watched;
}

bool Matcher::poll(bool all) {
    advanced_ = false;
    for (Route& route : routes_) {
        const std::span<const int> awaited = awaited_peers(route);
        if (!all && awaited.empty() && route.pending.empty() && !route.is_busy()) continue;
        if (route.transport->poll(awaited, *this)) advanced_ = route.may_be_busy = true;
        if (!route.pending.empty()) write_pending(route);
    }
    return advanced_;
}

[[gnu::noinline]] void Matcher::write_pending(Route& route) {
    std::erase_if(route.pending, [&](int peer) {
        advanced_ |= peers_[peer].heard;  // a request that was put off is due on the next call
        peers_[peer].pending = !write_pending(peer);
        return !peers_[peer].pending;
    });
}

[[gnu::noinline]] void Matcher::poll_every_peer() {
    for (Route& route : routes_) route.may_be_busy |= route.transport->poll(route.peers, *this);
}

/// No credit goes back meanwhile, so a peer that keeps sending cannot make this last.
void Matcher::take_in_all() {
    for (const Route& route : routes_) {
        while (route.transport->poll(route.peers, *this)) {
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
    return std::ranges::all_of(routes_, [&](Route& route) { return route.transport->arm(awaited_peers(route)); });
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
    if (transfer.is_waiting_send) {
        if (transfer.rendezvous == Rendezvous::offered_mapped)
            peer.zero_copy->withdraw(transfer.request_id, ZeroCopy::Outcome::revoked);
        set_rendezvous(transfer, Rendezvous::none);
        peer.sends.remove(transfer);
    } else {
        if (transfer.rendezvous == Rendezvous::reading) peer.route->transport->remote_reads()->cancel(&transfer);
        transfer.hook.unlink();
        transfer.rendezvous = Rendezvous::none;
        peer.receives.remove(transfer);
    }
}

[[gnu::cold, gnu::noinline]] void Matcher::fail(Transfer& transfer, TransferError::Cause cause,
                                                std::uint64_t digest) noexcept {
    cancel(transfer);
    transfer.owner->on_transfer_error({cause, transfer.peer, digest});
}

void Matcher::ping_awaited(int most_missed, const std::function<bool(int)>& is_excused) {
    for (int rank = 0; rank < std::ssize(peers_); ++rank) {
        Peer& peer = peers_[rank];
        const std::uint64_t messages = messenger_ != nullptr ? messenger_->log().sent(rank) : 0;
        if (peer.gone || (!peer.is_awaited() && messages == peer.messages_confirmed)) continue;
        peer.route->may_be_busy = true;
        if (peer.route->transport->ping(rank)) {
            peer.missed_pings = 0;
            peer.messages_confirmed = std::exchange(peer.messages_pinged, messages);
        } else if (!is_excused(rank) && ++peer.missed_pings == most_missed) {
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
    while (Transfer* const send = gone.sends.any()) fail(*send, TransferError::Cause::gone);
    while (Transfer* const receive = gone.receives.any()) fail(*receive, TransferError::Cause::gone);
}

template <class Test>
void Matcher::drop_unexpected(std::uint64_t set, std::span<const int> peers, Test test) {
    for (const int peer : peers) {
        peers_[peer].unexpected.for_each_of_set(set, [&](Unexpected& unexpected) {
            if (!test(unexpected.envelope)) return;
            return_credit(peer, unexpected, unexpected.size);
            release(peer, unexpected);
        });
    }
}

void Matcher::refuse(std::uint64_t set, std::uint32_t horizon, std::span<const int> members) {
    if (const auto [known, is_new] = horizons_.try_emplace(set, horizon); known->second) known->second = horizon;
    drop_unexpected(set, members, [&](const Envelope& envelope) { return is_refused(envelope); });
    if (messenger_ != nullptr) messenger_->drop_messages(set);
}

void Matcher::discard(std::uint64_t set, std::span<const int> members) {
    horizons_[set].reset();
    discarded_.push_back(set);
    if (discarded_.size() > discarded_sets_remembered) {
        horizons_.erase(discarded_.front());
        discarded_.pop_front();
    }
    drop_unexpected(set, members, [](const Envelope&) { return true; });
    if (messenger_ != nullptr) messenger_->drop_messages(set);
}

bool Matcher::is_refused(const Envelope& envelope) const {
    const auto found = horizons_.find(envelope.set);
    if (found == horizons_.end()) return false;
    if (!found->second || envelope.is_paired()) return true;
    return static_cast<std::int32_t>(envelope.sequence - *found->second) >= 0;
}

void Matcher::on_broken(int peer, std::string_view reason) {
    broken_connections_.push_back({peer, std::string(reason)});
}

void Matcher::on_tampered(int peer, std::string_view reason) {
    broken_connections_.push_back({peer, std::string(reason), true});
}

}  // namespace tutti::detail
