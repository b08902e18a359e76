#include "transport/ucx/outbox.hpp"

#include "base/copy.hpp"
#include "base/text.hpp"
#include "transport/ucx/capabilities.hpp"
#include "transport/ucx/full_socket.hpp"
#include "transport/ucx/worker.hpp"

#include <algorithm>
#include <new>
#include <utility>

namespace tutti::detail::ucx {
namespace {

constexpr int max_staged_per_peer = 4;
constexpr std::size_t max_staged_bytes = std::size_t{16} << 20;

}  // namespace

Outbox::Outbox(ucp_worker_h worker, BufferPool& pool, int rank, int size, bool uses_queue, bool has_rdma,
               const ProofSource& proof_for, FrameCipher* cipher)
    : worker_(worker),
      pool_(pool),
      cipher_(cipher),
      header_size_(cipher != nullptr ? sizeof(EncryptedEnvelope) : sizeof(Envelope)),
      rank_(rank),
      uses_queue_(uses_queue),
      has_rdma_(has_rdma),
      addresses_(size) {
    links_.reserve(size);
    for (int peer = 0; peer < size; ++peer)
        links_.push_back({.outbox = this, .peer = peer, .proof = proof_for(rank, peer)});
}

void Outbox::set_address(int peer, std::string address) {
    addresses_[peer] = std::move(address);
    if (const std::uint64_t count = std::exchange(links_[peer].receipt_owed, 0)) send_receipt(peer, count);
}

bool Outbox::try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) {
    Link& link = links_[peer];
    if (!connect(link)) return true;
    if (!has_room(link)) return false;
    send(link, {header, link.sent, Kind::frame, rank_, link.proof}, payload);
    ++link.sent;
    return true;
}

// A send that a socket took only in part counts as complete: UCX keeps the rest, and needs progress to write it.
// Flushing the worker is the one way to find out, and ends at once, with no system call, if nothing is left. An RDMA
// device needs no such help, and there a flush would wait for the peer's acknowledgement.
bool Outbox::busy() {
    // A flush would wait for the endpoint that cannot be closed. Saying yes once has the transport polled and armed.
    if (next_closing_) return awaited_ > 0 || std::exchange(may_hold_bytes_, false);
    if (awaited_ > 0 || is_flushing_) return true;
    if (!std::exchange(may_hold_bytes_, false)) return false;
    const auto on_flushed = [](void* request, ucs_status_t, void* outbox) {
        static_cast<Outbox*>(outbox)->is_flushing_ = false;
        static_cast<Outbox*>(outbox)->finish_request(request);
    };
    const ucp_request_param_t parameters = completed_by(on_flushed, this);
    is_flushing_ = true;
    if (UCS_PTR_IS_PTR(library_.worker_flush_nbx(worker_, &parameters))) {
        ++requests_;
        pending_turns_ = links_.size() + 1;  // a flush visits one endpoint a turn
    } else {
        is_flushing_ = false;
    }
    return is_flushing_;
}

// Only the peer can confirm delivery: a process that ends with unread input resets its TCP connections, which discards
// what the kernel had yet to send.
bool Outbox::flush() {
    bool flushed = true;
    for (Link& link : links_) {
        if (link.state == State::open && link.receipt_asked != link.sent) ask_for_receipt(link);
        if (link.state == State::open && link.confirmed != link.sent) flushed = false;
    }
    return flushed;
}

bool Outbox::ping(int peer) {
    Link& link = links_[peer];
    if (!connect(link)) return true;  // that is reported in its own way
    if (link.confirmed < link.receipt_asked) return false;
    ask_for_receipt(link);
    return true;
}

void Outbox::ask_for_receipt(Link& link) {
    send(link, {{}, link.sent, Kind::flush, rank_, link.proof}, {});
    link.receipt_asked = ++link.sent;
}

void Outbox::forget(int peer) {
    Link& link = links_[peer];
    if (link.heard) connect(link);
    if (std::exchange(link.state, State::closed) == State::closed) return;
    awaited_ -= link.staged;
    link.was_congested = link.staged > 0;
    offer_again();  // which drops those for a closed link
    if (link.endpoint == nullptr) return;
    closing_delay_ = {};
    close_endpoints();
}

// To close an endpoint, UCX writes a last message to its socket, and spins until that has room. A peer that is frozen
// or cut off never makes any. And UCX 1.13 uses freed memory if it was still to write when the endpoint was closed, and
// the peer then ends. So the endpoint stays open for as long as its socket may be full, or UCX holds bytes for it.
void Outbox::close_endpoints() {
    using namespace std::chrono_literals;
    bool may_block = has_full_socket();
    next_closing_.reset();
    closing_delay_ = std::clamp<std::chrono::milliseconds>(2 * closing_delay_, 1ms, 1s);
    for (Link& link : links_) {
        if (link.state != State::closed || link.endpoint == nullptr) continue;
        if (link.must_connect && !link.heard && link.failure == UCS_OK) {
            next_closing_.emplace(closing_delay_);
            continue;
        }
        link.was_congested |= may_block;
        if (link.failure == UCS_OK && link.was_congested && link.has_socket) {
            // UCX takes a receipt for nothing only once it holds nothing else. That receipt may fill the socket.
            const bool is_drained = !may_block && send_probe(link);
            if (is_drained) may_block = has_full_socket();
            if (!is_drained || may_block) {
                next_closing_.emplace(closing_delay_);
                continue;
            }
        }
        close_endpoint(link);
    }
}

void Outbox::close_endpoint(Link& link) {
    const auto on_closed = [](void* request, ucs_status_t, void* outbox) {
        static_cast<Outbox*>(outbox)->finish_request(request);
    };
    if (close_by_force(std::exchange(link.endpoint, nullptr), completed_by(on_closed, this))) ++requests_;
}

void Outbox::send_receipt(int peer, std::uint64_t count) {
    Link& link = links_[peer];
    if (addresses_[peer].empty()) {
        link.receipt_owed = count;
    } else if (connect(link)) {
        send(link, {{}, count, Kind::receipt, rank_, link.proof}, {});
    }
}

void Outbox::on_receipt(int peer, std::uint64_t count) noexcept {
    links_[peer].confirmed = std::max(links_[peer].confirmed, count);
    has_news_ = true;
}

void Outbox::fail(int peer, ucs_status_t status) noexcept {
    Link& link = links_[peer];
    if (link.state != State::open) return;
    link.state = State::failed;
    link.failure = status;
    has_news_ = has_failure_ = true;
}

// The peer may be alive and its socket full, so the endpoint is closed as that of any forgotten peer is.
void Outbox::reject(int peer, std::string_view fault) noexcept {
    if (links_[peer].state != State::closed) links_[peer].fault = fault;
    fail(peer, UCS_OK);
}

void Outbox::advance(FrameSink& sink) {
    has_news_ = false;
    if (std::exchange(has_failure_, false)) {
        for (const Link& link : links_) {
            if (link.state != State::failed) continue;
            if (link.failure == UCS_ERR_NO_MEMORY) throw std::bad_alloc();
            forget(link.peer);
            if (link.fault.empty()) {
                sink.on_broken(link.peer, fmt::format("UCX reports: {}", library_.status_string(link.failure)));
            } else {
                sink.on_tampered(link.peer, link.fault);
            }
        }
    }
    if (pending_turns_ > 0) --pending_turns_;
}

/// Returns whether `link` is open, making its endpoint first if it has none.
bool Outbox::connect(Link& link) {
    if (link.state != State::open) return false;
    if (link.endpoint != nullptr) return true;
    const std::string& address = addresses_[link.peer];
    if (address.empty()) {
        fail(link.peer, UCS_ERR_UNREACHABLE);
        return false;
    }

    const auto on_error = [](void* argument, ucp_ep_h, ucs_status_t status) {
        const Link& failed = *static_cast<Link*>(argument);
        failed.outbox->fail(failed.peer, status);
    };
    const ucs_status_t status = open_endpoint(worker_, address.data(), {on_error, &link}, link.endpoint);
    if (status != UCS_OK) {
        fail(link.peer, status);
    } else if (has_rdma_) {
        const Capabilities capabilities = Capabilities::of(link.endpoint);
        link.has_socket = capabilities.has_tcp;
        link.must_connect = capabilities.has_rdma && aborts_on_unanswered_endpoints();
    }
    return link.state == State::open;
}

/// A peer with nothing staged always has room, so that stalled peers cannot starve it.
bool Outbox::has_room(const Link& link) const {
    return link.staged == 0 || (link.staged < max_staged_per_peer && staged_bytes_ < max_staged_bytes);
}

void Outbox::send(Link& link, const Envelope& envelope, std::span<const std::byte> payload) {
    if (cipher_ == nullptr && link.staged == 0 && send_at_once(link, &envelope, payload)) return;
    Staged& staged = stage(link, envelope, payload);
    if (cipher_ != nullptr && link.staged == 1 && send_at_once(link, &staged.header, staged.payload())) {
        finish(staged, UCS_OK);
    } else if (uses_queue_) {
        queue(staged);
    }
}

bool Outbox::offer_again() {
    bool taken = false;
    for (auto position = staged_.begin(); position != staged_.end();) {
        Staged& staged = *position++;
        if (staged.queued) continue;
        if (staged.link->state != State::open || send_at_once(*staged.link, &staged.header, staged.payload())) {
            finish(staged, UCS_OK);
            taken = true;
        } else if (uses_queue_) {
            queue(staged);
            taken = true;
        }
    }
    return taken;
}

/// Returns false if UCX refuses. Otherwise it is done with the memory, or the link has failed.
bool Outbox::send_at_once(Link& link, const void* header, std::span<const std::byte> payload) {
    if (offer(link, header, payload)) return true;
    // If a probe gets through, it was the size that UCX refused, and waiting would not help.
    if (!uses_queue_ && !payload.empty()) uses_queue_ = send_probe(link);
    return false;
}

/// Offers a receipt for nothing.
bool Outbox::send_probe(Link& link) {
    const EncryptedEnvelope probe =
        cipher_ != nullptr ? cipher_->probe(link.peer) : EncryptedEnvelope{{{}, 0, Kind::receipt, rank_, link.proof}};
    return offer(link, &probe, {});
}

bool Outbox::offer(Link& link, const void* header, std::span<const std::byte> payload) {
    may_hold_bytes_ |= link.has_socket;
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    const ucs_status_ptr_t outcome = library_.am_send_nbx(link.endpoint, active_message_id, header, header_size_,
                                                          payload.data(), payload.size(), &parameters);
    const ucs_status_t status = UCS_PTR_STATUS(outcome);  // a macro, which would make a call twice
    if (status == UCS_ERR_NO_RESOURCE) return false;
    if (status != UCS_OK) fail(link.peer, status);
    link.must_connect = false;
    return true;
}

Outbox::Staged& Outbox::stage(Link& link, const Envelope& envelope, std::span<const std::byte> payload) {
    if (spare_.empty()) spare_.emplace_back();
    Staged& staged = spare_.front();
    staged = {{envelope}, &link, payload.empty() ? nullptr : &pool_.take(), payload.size(), false, spare_.begin()};
    staged_.splice(staged_.end(), spare_, staged.position);
    ++link.staged;
    ++awaited_;
    std::byte* const copy = staged.buffer != nullptr ? staged.buffer->data() : nullptr;
    if (copy != nullptr) staged_bytes_ += pool_.buffer_size();
    if (cipher_ != nullptr) {
        staged.header = cipher_->encrypt(link.peer, envelope, payload, copy);
    } else if (copy != nullptr) {
        copy_bytes(copy, payload.data(), payload.size());
    }
    return staged;
}

void Outbox::queue(Staged& staged) {
    staged.queued = true;
    may_hold_bytes_ |= staged.link->has_socket;
    const auto on_sent = [](void* request, ucs_status_t status, void* argument) {
        Staged& sent = *static_cast<Staged*>(argument);
        sent.link->must_connect = false;
        sent.link->outbox->finish_request(request);
        sent.link->outbox->finish(sent, status);
    };
    ucp_request_param_t parameters = completed_by(on_sent, &staged);
    if (staged.buffer != nullptr) {
        staged.buffer->registration().describe(parameters);
    } else {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    }

    const ucs_status_ptr_t request =
        library_.am_send_nbx(staged.link->endpoint, active_message_id, &staged.header, header_size_,
                             staged.payload().data(), staged.size, &parameters);
    if (UCS_PTR_IS_PTR(request)) {
        ++requests_;
    } else {
        finish(staged, UCS_PTR_STATUS(request));
    }
}

void Outbox::finish(Staged& staged, ucs_status_t status) noexcept {
    Link& link = *staged.link;
    --link.staged;
    if (link.state != State::closed) --awaited_;
    if (staged.buffer != nullptr) {
        pool_.give_back(*staged.buffer);
        staged_bytes_ -= pool_.buffer_size();
    }
    spare_.splice(spare_.begin(), staged_, staged.position);
    if (status != UCS_OK) fail(link.peer, status);
}

void Outbox::finish_request(void* request) noexcept {
    library_.request_free(request);
    --requests_;
    has_news_ = true;
}

}  // namespace tutti::detail::ucx
