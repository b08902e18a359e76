#include "transport/ucx/ucx_transport.hpp"

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "transport/ucx/buffer_pool.hpp"
#include "transport/ucx/capabilities.hpp"
#include "transport/ucx/frame_cipher.hpp"
#include "transport/ucx/inbox.hpp"
#include "transport/ucx/library.hpp"
#include "transport/ucx/outbox.hpp"
#include "transport/ucx/rdma_reads.hpp"
#include "transport/ucx/wakeup.hpp"
#include "transport/ucx/worker.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <iterator>
#include <new>
#include <tuple>
#include <utility>

namespace tutti::detail {
namespace {

/// Larger frames take fewer system calls, but for each peer that is in the middle of one UCX keeps room for three.
std::size_t max_payload_for(int size) {
    constexpr std::size_t for_all_peers = std::size_t{4} << 20;
    return std::clamp<std::size_t>(std::bit_floor(for_all_peers / size), 64 << 10, 256 << 10);
}

std::vector<int> descriptors_of(ucp_worker_h worker, const ucx::RdmaReads* reads) {
    std::vector descriptors{ucx::descriptor_of(worker)};
    if (reads != nullptr) std::ranges::copy(reads->descriptors(), std::back_inserter(descriptors));
    return descriptors;
}

/// Everything that UCX knows about.
struct Session {
    Session(int rank, int ranks, const InterfaceSelection& selection, const ProofSource& proof_for,
            const KeySource& key_for)
        : size(ranks),
          cipher(key_for ? std::make_unique<ucx::FrameCipher>(rank, size, max_payload_for(size), proof_for, key_for)
                         : nullptr),
          context(ucx::make_context(selection, max_payload_for(size))),
          capabilities(ucx::Capabilities::of(context.get())),
          pool(context.get(), max_payload_for(size)),
          worker(ucx::make_worker(context.get(), selection)),
          outbox(worker.get(), pool, rank, size, !ucx::sends_frames_at_once(selection), capabilities.has_rdma,
                 proof_for, cipher.get()),
          inbox(worker.get(), pool, outbox, rank, size, proof_for, cipher.get()),
          reads(capabilities.has_reliable_connections && !cipher ? ucx::RdmaReads::make(selection, size) : nullptr),
          wakeup(descriptors_of(worker.get(), reads.get()), capabilities.lacks_events) {}

    // The worker's last callbacks use the inbox and the outbox.
    ~Session() { worker.reset(); }

    void forget(int peer) {
        outbox.forget(peer);
        if (reads) reads->forget(peer);
    }

    /// Closes every endpoint by force, which waits for no peer. Returns false if UCX still holds a request after all.
    bool disconnect() {
        const unsigned shortages = ucx::memory_shortages();
        for (int peer = 0; peer < size; ++peer) forget(peer);
        const Deadline deadline(std::chrono::milliseconds(500));
        while ((reads && !reads->finish_closing()) || !outbox.idle()) {
            if (ucx::memory_shortages() != shortages || deadline.has_passed()) return false;
            outbox.retry_closing();
            inbox.progress_without_sink();
        }
        if (!capabilities.has_rdma || !ucx::aborts_on_unanswered_endpoints()) return true;
        return ucx::answer_peers(worker.get(), deadline, [&] { inbox.progress_without_sink(); }) &&
               (!reads || reads->answer_peers(deadline));
    }

    int size;
    std::unique_ptr<ucx::FrameCipher> cipher;  // or null
    ucx::Context context;
    ucx::Capabilities capabilities;
    ucx::BufferPool pool;
    ucx::Worker worker;
    ucx::Outbox outbox;
    ucx::Inbox inbox;
    std::unique_ptr<ucx::RdmaReads> reads;  // or null
    ucx::Wakeup wakeup;
};

class ActiveMessageTransport final : public UcxTransport {
public:
    ActiveMessageTransport(int rank, int size, const InterfaceSelection& selection, const ProofSource& proof_for,
                           const KeySource& key_for)
        : session_(std::make_unique<Session>(rank, size, selection, proof_for, key_for)) {}

    // In two cases the session is left for the end of the process. A forked child shares UCX's sockets and epoll sets
    // with its parent, and lacks the thread that UCX would wait for. And destroying a worker with a request in it can
    // abort.
    ~ActiveMessageTransport() override {
        const ucx::Muted muted;
        if (getpid() == owner_ && session_->disconnect()) session_.reset();
        std::ignore = session_.release();
    }

    // UCX's own address says where it ends.
    std::string address() const override {
        const ucx::Capabilities& own = session_->capabilities;
        const NetworkTraits traits{own.has_tcp, own.has_rdma, session_->reads != nullptr};
        return ucx::address_of(session_->worker.get()).append(reinterpret_cast<const char*>(&traits), sizeof traits);
    }

    void set_addresses(std::vector<std::string> by_rank) override {
        for (int rank = 0; rank < std::ssize(by_rank); ++rank) set_address(rank, std::move(by_rank[rank]));
    }

    void set_address(int rank, std::string address) override {
        if (session_->reads) session_->reads->set_can_read(rank, NetworkTraits::of(address).has_remote_reads);
        session_->outbox.set_address(rank, std::move(address));
    }

    std::string_view name() const override { return "ucx"; }
    std::size_t max_payload() const override { return session_->pool.buffer_size(); }
    RemoteReads* remote_reads() override { return session_->reads.get(); }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        return session_->outbox.try_send(peer, header, payload);
    }

    bool is_full(int peer) override { return session_->outbox.is_full(peer); }

    bool poll(std::span<const int> /*peers*/, FrameSink& sink) override {
        const unsigned shortages = ucx::memory_shortages();
        session_->outbox.retry_closing();
        bool advanced = session_->inbox.progress(sink);
        advanced |= session_->outbox.offer_again();
        if (session_->reads) advanced |= session_->reads->poll(sink);
        if (advanced) session_->wakeup.on_progress();
        if (ucx::memory_shortages() != shortages) throw std::bad_alloc();
        if (!session_->outbox.has_news()) return advanced;
        session_->outbox.advance(sink);
        return true;
    }

    bool busy() const override { return session_->outbox.busy(); }

    // UCX announces only the events that follow a progress call that found none.
    bool arm(std::span<const int> peers) override {
        if (session_->inbox.progress_without_sink() || session_->outbox.offer_again() || session_->outbox.has_news()) {
            return false;
        }
        if (!ucx::arm_worker(session_->worker.get()) || (session_->reads && !session_->reads->arm())) return false;
        session_->wakeup.arm(!peers.empty() || !session_->outbox.idle());
        return true;
    }

    // It is the kernel or the device that wakes this rank, at no cost to a peer.
    void disarm() override {}

    int descriptor() const override { return session_->wakeup.descriptor(); }
    bool flush() override { return session_->outbox.flush(); }
    bool ping(int peer) override { return session_->outbox.ping(peer); }
    void forget(int peer) override { session_->forget(peer); }

private:
    pid_t owner_ = getpid();
    std::unique_ptr<Session> session_;
};

}  // namespace

NetworkTraits NetworkTraits::of(std::string_view address) noexcept {
    if (address.size() < sizeof(NetworkTraits)) return {};
    const std::string_view last = address.substr(address.size() - sizeof(NetworkTraits));
    return {last[0] != 0, last[1] != 0, last[2] != 0};
}

std::unique_ptr<UcxTransport> make_ucx_transport(int rank, int size, const InterfaceSelection& selection,
                                                 const ProofSource& proof_for, const KeySource& key_for) {
    ucx::load_library();
    if (selection.ports.is_any())
        return std::make_unique<ActiveMessageTransport>(rank, size, selection, proof_for, key_for);
    const int count = selection.ports.last - selection.ports.first + 1;
    for (int tried = 0; tried < count; ++tried) {
        InterfaceSelection one_port = selection;
        one_port.ports.first = one_port.ports.last =
            static_cast<std::uint16_t>(selection.ports.first + (rank + tried) % count);
        try {
            return std::make_unique<ActiveMessageTransport>(rank, size, one_port, proof_for, key_for);
        } catch (const ucx::PortTaken&) {
            continue;
        }
    }
    throw Error(Errc::system, fmt::format("none of the ports {}-{} is free on {}: each rank of a host needs one, and "
                                          "may keep it for a minute after its end, so widen TUTTI_PORTS",
                                          selection.ports.first, selection.ports.last, quote(selection.devices)));
}

}  // namespace tutti::detail
