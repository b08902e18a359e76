#pragma once

#include "base/deadline.hpp"
#include "transport/ucx/buffer_pool.hpp"
#include "transport/ucx/envelope.hpp"
#include "transport/ucx/frame_cipher.hpp"

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail::ucx {

/// The sending half of the transport: endpoints, messages under way and the room for them. It must outlive the worker,
/// whose callbacks only take notes here for `advance` to act on.
///
/// Unless `uses_queue`, a message that UCX cannot send at once is offered again later, not left to its queue. The first
/// message in that queue starts a handshake, and UCX 1.13 aborts the answering process if either end goes meanwhile.
class Outbox {
public:
    /// `cipher` is null unless messages are encrypted.
    Outbox(ucp_worker_h worker, BufferPool& pool, int rank, int size, bool uses_queue, bool has_rdma,
           const ProofSource& proof_for, FrameCipher* cipher);

    void set_address(int peer, std::string address);

    /// As in `Transport`.
    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload);
    bool is_full(int peer) const { return links_[peer].state == State::open && !has_room(links_[peer]); }
    bool busy();
    bool flush();
    bool ping(int peer);
    void forget(int peer);

    /// UCX makes an endpoint of its own for a peer that speaks first, which `forget` must close too.
    void on_heard_from(int peer) noexcept { links_[peer].heard = true; }

    /// Tells `peer` that its first `count` messages have been taken.
    void send_receipt(int peer, std::uint64_t count);
    void on_receipt(int peer, std::uint64_t count) noexcept;

    /// Gives up on `peer`, and has `advance` report it.
    void fail(int peer, ucs_status_t status) noexcept;

    /// The same, for a message from `peer` that was tampered with. `fault` is static.
    void reject(int peer, std::string_view fault) noexcept;

    /// Whether something has finished or failed since the last `advance`, or UCX has work that no event will announce.
    bool has_news() const { return has_news_ || pending_turns_ > 0; }

    /// Offers UCX the messages that it has refused. Returns whether it took any.
    bool offer_again();

    /// Follows a turn of the worker: closes and reports the endpoints that have failed.
    void advance(FrameSink& sink);

    /// Closes the endpoints of forgotten peers that could not be closed before, if that is due to be tried again.
    void retry_closing() {
        if (next_closing_ && next_closing_->has_passed()) [[unlikely]]
            close_endpoints();
    }

    /// Whether UCX has completed every request, and no endpoint waits to be closed.
    bool idle() const { return requests_ == 0 && !next_closing_; }

private:
    enum class State { open, failed, closed };

    struct Link {
        Outbox* outbox = nullptr;
        int peer = 0;
        FrameProof proof{};
        State state = State::open;
        bool heard = false;
        bool has_socket = true;
        bool must_connect = false;   // before it can be closed
        bool was_congested = false;  // when it was forgotten, or since
        ucs_status_t failure = UCS_OK;
        std::string_view fault{};  ///< From `reject`.
        ucp_ep_h endpoint = nullptr;
        std::uint64_t sent = 0;           ///< Numbered messages handed to UCX.
        std::uint64_t receipt_asked = 0;  ///< What `sent` was after the last request for a receipt.
        std::uint64_t confirmed = 0;      ///< What the last receipt said.
        std::uint64_t receipt_owed = 0;   ///< Kept until the peer's address is known.
        int staged = 0;                   ///< Messages in `staged_`.
    };

    /// A copy of a message that UCX could not send at once, or of any encrypted one.
    struct Staged {
        EncryptedEnvelope header{};  ///< Without a cipher, only its `envelope` is sent.
        Link* link = nullptr;
        Buffer* buffer = nullptr;  ///< Null where there is no payload.
        std::size_t size = 0;
        bool queued = false;  ///< By UCX.
        std::list<Staged>::iterator position;

        std::span<const std::byte> payload() const noexcept {
            return {buffer != nullptr ? buffer->data() : nullptr, size};
        }
    };

    void close_endpoints();
    void close_endpoint(Link& link);
    bool connect(Link& link);
    void ask_for_receipt(Link& link);
    bool has_room(const Link& link) const;
    void send(Link& link, const Envelope& envelope, std::span<const std::byte> payload);
    bool send_at_once(Link& link, const void* header, std::span<const std::byte> payload);
    bool send_probe(Link& link);
    bool offer(Link& link, const void* header, std::span<const std::byte> payload);
    Staged& stage(Link& link, const Envelope& envelope, std::span<const std::byte> payload);
    void queue(Staged& staged);
    void finish(Staged& staged, ucs_status_t status) noexcept;
    void finish_request(void* request) noexcept;

    const Library& library_ = library();
    ucp_worker_h worker_;
    BufferPool& pool_;
    FrameCipher* cipher_;
    std::size_t header_size_;
    int rank_;
    bool uses_queue_;
    bool has_rdma_;
    std::vector<std::string> addresses_;
    std::vector<Link> links_;
    std::list<Staged> staged_;
    std::list<Staged> spare_;
    std::size_t staged_bytes_ = 0;
    int awaited_ = 0;                // staged messages to peers that are not closed
    int requests_ = 0;               // of any kind, that UCX has yet to complete
    std::size_t pending_turns_ = 0;  // of the worker, before sleeping
    bool may_hold_bytes_ = false;    // UCX may hold bytes of messages that it calls sent
    bool is_flushing_ = false;       // a request will complete once it holds none
    std::optional<Deadline> next_closing_;
    std::chrono::milliseconds closing_delay_{};
    bool has_news_ = false;
    bool has_failure_ = false;
};

}  // namespace tutti::detail::ucx
