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
#include <utility>
#include <vector>

namespace tutti::detail::ucx {

/// The receiving half of the transport. A message that is whole and next in order reaches the sink in UCX's own
/// buffer; any other is held until it is both. It must outlive the worker.
class Inbox {
public:
    Inbox(ucp_worker_h worker, BufferPool& pool, Outbox& outbox, int rank, int size, const ProofSource& proof_for);

    /// Advances the worker, and gives `sink` the frames that are due. Returns false if nothing happened.
    bool progress(FrameSink& sink);

    /// Advances the worker, and holds what arrives. Returns false if nothing happened and no held frame is due.
    bool progress_without_sink();

private:
    struct Held {
        Inbox* inbox;
        Envelope envelope;
        std::size_t size = 0;
        std::pmr::vector<std::byte> copy;  ///< The payload, if it came with the envelope.
        Buffer* buffer = nullptr;          ///< The payload, if it is fetched by rendezvous.
        bool whole = false;
    };

    ucs_status_t on_message(std::span<const std::byte> header, void* data, std::size_t size, bool rendezvous);
    void fetch(Held& held, void* descriptor);
    void on_fetched(Held& held, ucs_status_t status) noexcept;
    void deliver(FrameSink& sink, const Envelope& envelope, std::span<const std::byte> payload);
    void deliver_held(FrameSink& sink);

    const Library& library_ = library();
    ucp_worker_h worker_;
    BufferPool& pool_;
    Outbox& outbox_;
    std::vector<FrameProof> proofs_;    // by peer
    std::vector<std::uint64_t> taken_;  // by peer: the sequence number that is due
    NodePool memory_;                   // so that a small frame that comes during `arm` allocates nothing
    std::pmr::map<std::pair<int, std::uint64_t>, Held> held_{&memory_};  // by peer and sequence number
    std::vector<int> owed_receipts_;
    FrameSink* sink_ = nullptr;  // set only while `progress` is inside UCX
    std::exception_ptr error_;   // caught in a callback, for `progress` to throw
    bool has_news_ = false;      // a held message may be due
};

}  // namespace tutti::detail::ucx
