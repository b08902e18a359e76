#pragma once

#include "base/node_pool.hpp"
#include "transport/ucx/buffer_pool.hpp"
#include "transport/ucx/outbox.hpp"

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory_resource>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace tutti::detail::ucx {

/// The receiving half of the transport. A message that is whole and next in order reaches the sink in UCX's own
/// buffer, unless it is encrypted; any other is held until it is both. It must outlive the worker.
class Inbox {
public:
    /// `cipher` is null unless messages are encrypted.
    Inbox(ucp_worker_h worker, BufferPool& pool, Outbox& outbox, int rank, int size, const ProofSource& proof_for,
          FrameCipher* cipher);

    /// Advances the worker, and gives `sink` the frames that are due. Returns false if nothing happened.
    bool progress(FrameSink& sink);

    /// Advances the worker, and holds what arrives. Returns false if nothing happened and no held frame is due.
    bool progress_without_sink();

private:
    struct Held {
        Inbox* inbox;
        EncryptedEnvelope header;  ///< Decrypted. Without a cipher, only its `envelope` counts.
        std::size_t size = 0;
        std::pmr::vector<std::byte> copy;  ///< The payload, if it came with the envelope.
        Buffer* buffer = nullptr;          ///< The payload, if it is fetched by rendezvous.
        bool whole = false;
    };

    ucs_status_t on_message(std::span<const std::byte> header, void* data, std::size_t size, bool rendezvous);
    ucs_status_t on_encrypted(std::span<const std::byte> header, void* data, std::size_t size, bool rendezvous);
    ucs_status_t hold(const EncryptedEnvelope& header, std::uint64_t place, void* data, std::size_t size,
                      bool rendezvous);
    void fetch(Held& held, void* descriptor);
    void on_fetched(Held& held, ucs_status_t status) noexcept;
    void deliver(FrameSink& sink, const Envelope& envelope, std::span<const std::byte> payload);
    void decrypt_and_deliver(FrameSink& sink, const EncryptedEnvelope& header, std::span<const std::byte> payload);
    void deliver_held(FrameSink& sink);
    void reject(int peer, std::string_view fault) noexcept;

    const Library& library_ = library();
    ucp_worker_h worker_;
    BufferPool& pool_;
    Outbox& outbox_;
    FrameCipher* cipher_;
    std::vector<FrameProof> proofs_;        // by peer
    std::vector<std::uint64_t> taken_;      // by peer: the sequence number that is due
    std::vector<std::uint64_t> decrypted_;  // by peer: the encrypted message's number that is due, or `rejected`
    NodePool memory_;                       // so that a small frame that comes during `arm` allocates nothing
    std::pmr::map<std::pair<int, std::uint64_t>, Held> held_{&memory_};  // by peer, and the number that orders
    std::vector<int> owed_receipts_;
    FrameSink* sink_ = nullptr;  // set only while `progress` is inside UCX
    std::exception_ptr error_;   // caught in a callback, for `progress` to throw
    bool has_news_ = false;      // a held message may be due
};

}  // namespace tutti::detail::ucx
