#include "communicator.hpp"

#include <cstdlib>

#include "device.hpp"

namespace tutti::gpu_double {
namespace {

using Pending = Communicator::Pending;

std::atomic<const char*> latest_explanation = "";

/// NCCL reads the variable once in a process.
std::uint64_t host_identity() {
    static const std::uint64_t identity = [] {
        const char* given = std::getenv("NCCL_HOSTID");
        return given != nullptr ? std::hash<std::string_view>()(given) : 0;
    }();
    return identity;
}

ncclResult_t judge_cards(const std::vector<Card>& cards) {
    std::set<std::pair<std::uint64_t, int>> devices;
    for (const Card& card : cards) {
        if (card.version != cards.front().version) return explain(ncclInvalidUsage, "Mismatched NCCL version detected");
        if (!devices.emplace(card.host, card.physical_device).second)
            return explain(ncclInvalidUsage, "Duplicate GPU detected");
    }
    return ncclSuccess;
}

void serve_communicator(Communicator& communicator, const Card& own) {
    BootstrapClient meeting = meet(communicator.key, own, communicator.mesh.stop_descriptor());
    if (meeting.cards.empty()) return;
    communicator.mesh.adopt(std::move(meeting.sockets));
    {
        const Lock lock(state().mutex);
        for (const Card& card : meeting.cards) communicator.orders.emplace_back(own, card);
        communicator.error = judge_cards(meeting.cards);
        communicator.cards = std::move(meeting.cards);
        communicator.connected = true;
        state().changed.notify_all();
    }
    communicator.mesh.pump([&](int peer, const Header& launch) {
        const Lock lock(state().mutex);
        if (launch.kind == Header::Kind::launched) return communicator.orders[peer].note_peers(launch);
        communicator.peers_connections.emplace(peer, launch.signature.call, launch.sequence);
        state().changed.notify_all();
    });
}

bool has_settled(const Communicator& communicator) {
    if (communicator.error != ncclSuccess) return true;
    if (communicator.pending == Pending::finalize) return communicator.last_kernel.reached();
    return communicator.connected;
}

void end_pending(Communicator& communicator) {
    if (communicator.pending == Pending::init) --starting_communicators;
    if (communicator.pending == Pending::finalize && communicator.last_kernel.reached())
        communicator.last_kernel.observe();
    for (const auto& stream : communicator.launching_streams) stream->launching = false;
    communicator.launching_streams.clear();
    communicator.pending = Pending::nothing;
}

}  // namespace

std::map<ncclComm_t, CommunicatorPointer>& live_communicators() {
    return the<std::map<ncclComm_t, CommunicatorPointer>>();
}

ncclComm_t start_communicator(std::uint64_t key, int rank, int size, bool blocking) {
    static std::uint64_t last_id = 0;
    const auto handle = new_handle<ncclComm_t>();
    Communicator& communicator = *(live_communicators()[handle] = std::make_shared<Communicator>(rank, size));
    communicator.id = ++last_id;
    communicator.key = key;
    communicator.device = current_device();
    communicator.blocking = blocking;
    begin_pending(communicator, Pending::init);
    ++starting_communicators;
    ++state().counters.inits;
    ++state().counters.live_communicators;
    note_blocking_call("init");

    if (const int error = state().init_failure.draw(); error != 0) {
        communicator.error = explain(static_cast<ncclResult_t>(error), "the test made this init fail");
        return handle;
    }
    if (!reserve(state().settings.communicator_bytes, communicator.device)) {
        communicator.error = explain(ncclUnhandledCudaError, "Cuda failure 2 'out of memory'");
        return handle;
    }
    communicator.device_bytes = state().settings.communicator_bytes;
    const Card own{rank,
                   size,
                   state().settings.nccl_version,
                   physical_device(communicator.device),
                   host_identity(),
                   kernel_queue(communicator.device).id};
    communicator.service = start_thread([&communicator, own] { serve_communicator(communicator, own); });
    return handle;
}

CommunicatorPointer find_communicator(ncclComm_t handle) {
    const auto found = live_communicators().find(handle);
    if (found == live_communicators().end())
        fault("a communicator is used that has been destroyed or aborted, or was never created");
    return found->second;
}

CommunicatorPointer idle_communicator(ncclComm_t handle) {
    CommunicatorPointer communicator = find_communicator(handle);
    if (communicator->pending != Pending::nothing) {
        fault("a communicator is used while a call on it is in progress: poll ncclCommGetAsyncError first");
    }
    if (communicator->threads_inside > 0) fault("two threads use one communicator at once");
    return communicator;
}

void begin_pending(Communicator& communicator, Pending what) {
    communicator.pending = what;
    communicator.pending_until = now() + draw_delay(state().random);
    communicator.pending_polls = static_cast<int>(state().random() % 3);
}

ncclResult_t poll_communicator(Communicator& communicator) {
    if (communicator.pending != Pending::nothing) {
        if (communicator.pending_polls > 0) {
            --communicator.pending_polls;
            return ncclInProgress;
        }
        if (now() < communicator.pending_until || !has_settled(communicator)) return ncclInProgress;
        if (communicator.awaits_partners && !std::ranges::all_of(communicator.orders, &LaunchOrder::has_peer_caught_up))
            return ncclInProgress;
        end_pending(communicator);
    }
    return communicator.error;
}

ncclResult_t finish_pending(Lock& lock, Communicator& communicator) {
    const std::size_t is_init = communicator.pending == Pending::init ? 1 : 0;
    state().counters.waiting_inits += is_init;
    state().changed.wait(lock, [&] { return has_settled(communicator); });
    state().counters.waiting_inits -= is_init;
    end_pending(communicator);
    return communicator.error;
}

void stop(Communicator& communicator) {
    communicator.stopped = true;
    communicator.mesh.interrupt();
    state().changed.notify_all();
}

CommunicatorPointer withdraw(ncclComm_t handle) {
    CommunicatorPointer communicator = find_communicator(handle);
    if (communicator->blocking && communicator->pending != Pending::nothing) {
        fault("a blocking communicator is ended while another call on it is in progress");
    }
    if (communicator->threads_inside > 0 && state().settings.nccl_version >= first_nccl_with_revoke)
        fault(
            "a communicator is ended while another thread is inside a call on it: revoke it, and let that call return");
    live_communicators().erase(handle);
    communicator->ended = true;
    return communicator;
}

void dismantle(Lock& lock, Communicator& communicator) {
    stall(lock, Stall::endings);
    const Clock kernels = kernel_queue(communicator.device).all;
    state().changed.wait(lock, [&] {
        return communicator.threads_inside == 0 && kernels.reached() && communicator.last_kernel.reached();
    });
    communicator.last_kernel.observe();
    end_pending(communicator);
    communicator.mesh.close();
    lock.unlock();
    if (communicator.service.joinable()) communicator.service.join();
    lock.lock();
    unreserve(communicator.device_bytes, communicator.device);
    state().counters.live_registrations -= communicator.registrations.size();
    --state().counters.live_communicators;
}

ncclResult_t explain(ncclResult_t error, const char* explanation) {
    latest_explanation = explanation;
    return error;
}

const char* last_explanation() { return latest_explanation; }

}  // namespace tutti::gpu_double
