#include "transport/ucx/ucx_transport.hpp"

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "transport/ucx/buffer_pool.hpp"
#include "transport/ucx/inbox.hpp"
#include "transport/ucx/library.hpp"
#include "transport/ucx/outbox.hpp"
#include "transport/ucx/worker.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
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

/// Everything that UCX knows about.
struct Session {
    Session(int rank, int ranks, const InterfaceSelection& selection, const ProofSource& proof_for)
        : size(ranks),
          context(ucx::make_context(selection, max_payload_for(size))),
          pool(context.get(), max_payload_for(size)),
          worker(ucx::make_worker(context.get(), selection)),
          outbox(worker.get(), pool, rank, size, !ucx::sends_frames_at_once(selection), proof_for),
          inbox(worker.get(), pool, outbox, rank, size, proof_for) {
        ucx::check(ucx::library().worker_get_efd(worker.get(), &descriptor), "get UCX's event descriptor");
    }

    // The worker's last callbacks use the inbox and the outbox.
    ~Session() { worker.reset(); }

    /// Closes every endpoint by force, which waits for no peer. Returns false if UCX still holds a request after all.
    bool disconnect() {
        const unsigned shortages = ucx::memory_shortages();
        for (int peer = 0; peer < size; ++peer) outbox.forget(peer);
        const Deadline deadline(std::chrono::milliseconds(500));
        while (!outbox.idle() && ucx::memory_shortages() == shortages && !deadline.has_passed()) {
            outbox.retry_closing();
            inbox.progress_without_sink();
        }
        return outbox.idle();
    }

    int size;
    int descriptor = -1;
    ucx::Context context;
    ucx::BufferPool pool;
    ucx::Worker worker;
    ucx::Outbox outbox;
    ucx::Inbox inbox;
};

class ActiveMessageTransport final : public UcxTransport {
public:
    ActiveMessageTransport(int rank, int size, const InterfaceSelection& selection, const ProofSource& proof_for)
        : session_(std::make_unique<Session>(rank, size, selection, proof_for)) {}

    // In two cases the session is left for the end of the process. A forked child shares UCX's sockets and epoll sets
    // with its parent, and lacks the thread that UCX would wait for. And destroying a worker with a request in it can
    // abort.
    ~ActiveMessageTransport() override {
        ucx::set_muted(true);
        if (getpid() == owner_ && session_->disconnect()) session_.reset();
        std::ignore = session_.release();
        ucx::set_muted(false);
    }

    std::string address() const override { return ucx::address_of(session_->worker.get()); }
    void set_addresses(std::vector<std::string> by_rank) override {
        session_->outbox.set_addresses(std::move(by_rank));
    }

    void set_address(int rank, std::string address) override { session_->outbox.set_address(rank, std::move(address)); }

    std::string_view name() const override { return "ucx"; }
    std::size_t max_payload() const override { return session_->pool.buffer_size(); }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        return session_->outbox.try_send(peer, header, payload);
    }

    bool poll(std::span<const int> /*peers*/, FrameSink& sink) override {
        const unsigned shortages = ucx::memory_shortages();
        session_->outbox.retry_closing();
        bool advanced = session_->inbox.progress(sink);
        advanced |= session_->outbox.offer_again();
        if (ucx::memory_shortages() != shortages) throw std::bad_alloc();
        if (!session_->outbox.has_news()) return advanced;
        session_->outbox.advance(sink);
        return true;
    }

    bool busy() const override { return session_->outbox.busy(); }

    // UCX announces only the events that follow a progress call that found none.
    bool arm(std::span<const int> /*peers*/) override {
        if (session_->inbox.progress_without_sink() || session_->outbox.offer_again() || session_->outbox.has_news()) {
            return false;
        }
        const ucs_status_t status = ucx::library().worker_arm(session_->worker.get());
        if (status == UCS_ERR_BUSY) return false;
        ucx::check(status, "wait for UCX's events");
        return true;
    }

    // It is the kernel or the device that wakes this rank, at no cost to a peer.
    void disarm() override {}

    int descriptor() const override { return session_->descriptor; }
    bool flush() override { return session_->outbox.flush(); }
    bool ping(int peer) override { return session_->outbox.ping(peer); }
    void forget(int peer) override { session_->outbox.forget(peer); }

private:
    pid_t owner_ = getpid();
    std::unique_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<UcxTransport> make_ucx_transport(int rank, int size, const InterfaceSelection& selection,
                                                 const ProofSource& proof_for) {
    if (selection.ports.is_any()) return std::make_unique<ActiveMessageTransport>(rank, size, selection, proof_for);
    const int count = selection.ports.last - selection.ports.first + 1;
    for (int tried = 0; tried < count; ++tried) {
        InterfaceSelection one_port = selection;
        one_port.ports.first = one_port.ports.last =
            static_cast<std::uint16_t>(selection.ports.first + (rank + tried) % count);
        try {
            return std::make_unique<ActiveMessageTransport>(rank, size, one_port, proof_for);
        } catch (const ucx::PortTaken&) {
            continue;
        }
    }
    throw Error(Errc::system, fmt::format("none of the ports {}-{} is free on {}: each rank of a host needs one, and "
                                          "may keep it for a minute after its end, so widen TUTTI_PORTS",
                                          selection.ports.first, selection.ports.last, quote(selection.devices)));
}

}  // namespace tutti::detail
