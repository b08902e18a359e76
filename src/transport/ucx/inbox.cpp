#include "transport/ucx/inbox.hpp"

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"

#include <cstring>
#include <optional>

namespace tutti::detail::ucx {
namespace {

/// Stands for the count of a peer's decrypted messages once one was rejected. No message that is held has this number.
constexpr std::uint64_t rejected = probe_number;

}  // namespace

Inbox::Inbox(ucp_worker_h worker, BufferPool& pool, Outbox& outbox, int rank, int size, const ProofSource& proof_for,
             FrameCipher* cipher)
    : worker_(worker), pool_(pool), outbox_(outbox), cipher_(cipher), taken_(size), decrypted_(size) {
    proofs_.reserve(size);
    for (int peer = 0; peer < size; ++peer) proofs_.push_back(proof_for(peer, rank));
    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                         UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = active_message_id;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.arg = this;
    handler.cb = [](void* argument, const void* header, std::size_t header_size, void* data, std::size_t data_size,
                    const ucp_am_recv_param_t* parameters) {
        Inbox& inbox = *static_cast<Inbox*>(argument);
        try {
            return inbox.on_message({static_cast<const std::byte*>(header), header_size}, data, data_size,
                                    (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
        } catch (...) {
            if (!inbox.error_) inbox.error_ = std::current_exception();
            return UCS_OK;
        }
    };
    check(library_.worker_set_am_recv_handler(worker, &handler), "receive UCX's active messages");
}

bool Inbox::progress(FrameSink& sink) {
    sink_ = &sink;
    const bool advanced = library_.worker_progress(worker_) != 0 || has_news_ || !owed_receipts_.empty();
    sink_ = nullptr;
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    if (has_news_) deliver_held(sink);
    for (const int peer : owed_receipts_) outbox_.send_receipt(peer, taken_[peer]);
    owed_receipts_.clear();
    return advanced;
}

bool Inbox::progress_without_sink() { return library_.worker_progress(worker_) != 0 || has_news_ || error_; }

/// In a rendezvous `data` is not the payload, but what UCX needs to fetch it.
ucs_status_t Inbox::on_message(std::span<const std::byte> header, void* data, std::size_t size, bool rendezvous) {
    if (cipher_ != nullptr) return on_encrypted(header, data, size, rendezvous);
    // What no rank of this job can have sent is dropped.
    Envelope envelope{};
    if (header.size() != sizeof envelope || size > pool_.buffer_size()) return UCS_OK;
    std::memcpy(&envelope, header.data(), sizeof envelope);
    const int peer = envelope.source;
    if (peer < 0 || std::cmp_greater_equal(peer, taken_.size())) return UCS_OK;
    if (!is_same_proof(envelope.proof, proofs_[peer])) return UCS_OK;

    outbox_.on_heard_from(peer);
    if (envelope.kind == Kind::receipt) {
        outbox_.on_receipt(peer, envelope.sequence);
        return UCS_OK;
    }
    if (sink_ == nullptr || rendezvous || envelope.sequence != taken_[peer])
        return hold({envelope}, envelope.sequence, data, size, rendezvous);
    if (!held_.empty()) has_news_ = true;
    deliver(*sink_, envelope, {static_cast<const std::byte*>(data), size});
    return UCS_OK;
}

ucs_status_t Inbox::on_encrypted(std::span<const std::byte> header, void* data, std::size_t size, bool rendezvous) {
    const auto [peer, fault, message] = cipher_->decrypt_envelope(header, size);
    if (peer < 0 || decrypted_[peer] == rejected) return UCS_OK;
    if (!fault.empty() || size > pool_.buffer_size()) {
        reject(peer, fault.empty() ? frame_was_altered : fault);
        return UCS_OK;
    }
    outbox_.on_heard_from(peer);
    if (message.number == probe_number) return UCS_OK;
    if (message.number < decrypted_[peer] || held_.contains({peer, message.number})) {
        reject(peer, frame_was_replayed);
        return UCS_OK;
    }
    if (sink_ == nullptr || rendezvous || message.number != decrypted_[peer])
        return hold(message, message.number, data, size, rendezvous);
    if (!held_.empty()) has_news_ = true;
    decrypt_and_deliver(*sink_, message, {static_cast<const std::byte*>(data), size});
    return UCS_OK;
}

ucs_status_t Inbox::hold(const EncryptedEnvelope& header, std::uint64_t place, void* data, std::size_t size,
                         bool rendezvous) {
    const auto [position, is_new] = held_.try_emplace({header.envelope.source, place},
                                                      Held{this, header, size, std::pmr::vector<std::byte>(&memory_)});
    if (!is_new) return UCS_OK;
    Held& held = position->second;
    if (rendezvous) {
        fetch(held, data);
        return UCS_INPROGRESS;
    }
    const auto* payload = static_cast<const std::byte*>(data);
    held.copy.assign(payload, payload + size);
    held.whole = has_news_ = true;
    return UCS_OK;
}

void Inbox::fetch(Held& held, void* descriptor) {
    held.buffer = &pool_.take();
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters.user_data = &held;
    parameters.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* argument) {
        library().request_free(request);
        Held& fetched = *static_cast<Held*>(argument);
        fetched.inbox->on_fetched(fetched, status);
    };
    held.buffer->registration().describe(parameters);
    const ucs_status_ptr_t request =
        library_.am_recv_data_nbx(worker_, descriptor, held.buffer->data(), held.size, &parameters);
    if (!UCS_PTR_IS_PTR(request)) on_fetched(held, UCS_PTR_STATUS(request));
}

/// A message that could not be fetched never becomes whole, so none after it is delivered.
void Inbox::on_fetched(Held& held, ucs_status_t status) noexcept {
    if (status == UCS_OK) {
        held.whole = has_news_ = true;
    } else {
        outbox_.fail(held.header.envelope.source, status);
    }
}

void Inbox::deliver(FrameSink& sink, const Envelope& envelope, std::span<const std::byte> payload) {
    ++taken_[envelope.source];
    if (envelope.kind == Kind::flush) {
        owed_receipts_.push_back(envelope.source);
    } else {
        sink.on_frame(envelope.source, envelope.header, payload);
    }
}

void Inbox::decrypt_and_deliver(FrameSink& sink, const EncryptedEnvelope& header, std::span<const std::byte> payload) {
    const Envelope& envelope = header.envelope;
    const std::optional<std::span<const std::byte>> plaintext = cipher_->decrypt_payload(header, payload);
    if (!plaintext) return reject(envelope.source, frame_was_altered);
    ++decrypted_[envelope.source];
    if (envelope.kind == Kind::receipt) {
        outbox_.on_receipt(envelope.source, envelope.sequence);
    } else {
        deliver(sink, envelope, *plaintext);
    }
}

void Inbox::deliver_held(FrameSink& sink) {
    const std::vector<std::uint64_t>& due = cipher_ != nullptr ? decrypted_ : taken_;
    for (auto position = held_.begin(); position != held_.end();) {
        const auto [peer, place] = position->first;
        const Held& held = position->second;
        if (!held.whole || place != due[peer]) {
            ++position;
            continue;
        }
        const std::span payload(held.buffer != nullptr ? held.buffer->data() : held.copy.data(), held.size);
        if (cipher_ != nullptr) {
            decrypt_and_deliver(sink, held.header, payload);
        } else {
            deliver(sink, held.header.envelope, payload);
        }
        if (held.buffer != nullptr) pool_.give_back(*held.buffer);
        position = held_.erase(position);
    }
    has_news_ = false;
}

// It is logged too, since no call reports it if the peer has gone meanwhile.
void Inbox::reject(int peer, std::string_view fault) noexcept {
    decrypted_[peer] = rejected;
    outbox_.reject(peer, fault);
    if_memory_allows([&] { log_error(fmt::format("gives up its link to rank {}: {}", peer, fault)); });
}

}  // namespace tutti::detail::ucx
