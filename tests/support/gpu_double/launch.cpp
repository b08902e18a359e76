#include "launch.hpp"

#include <cstdlib>

#include "connections.hpp"
#include "device.hpp"

namespace tutti::gpu_double {
namespace {

/// NCCL reads the variable once in a process.
bool orders_implicitly() {
    static const bool orders = [] {
        const char* given = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
        return given != nullptr && std::string_view(given) == "1";
    }();
    return orders;
}

std::vector<Kernel> split_by_communicator(const std::vector<Operation>& operations) {
    std::vector<Kernel> kernels;
    std::map<const Communicator*, std::size_t> places;
    for (const Operation& operation : operations) {
        const auto [place, is_new] = places.emplace(operation.communicator.get(), kernels.size());
        if (is_new) kernels.emplace_back();
        kernels[place->second].operations.push_back(operation);
    }
    return kernels;
}

bool share_a_peer(const Communicator& first, const Communicator& second) {
    return std::ranges::any_of(first.cards, [&](const Card& card) {
        return card.rank != first.rank && std::ranges::count(second.cards, card.queue, &Card::queue) > 0;
    });
}

void check_launch(const Kernel& kernel) {
    const Communicator& communicator = *kernel.operations.front().communicator;
    if (communicator.ended) fault("a communicator is used that has been destroyed or aborted");
    if (communicator.pending != Communicator::Pending::nothing || communicator.threads_inside > 0)
        fault("two threads use one communicator at once");

    int unmatched = 0;
    for (const Operation& operation : kernel.operations) {
        if (operation.stream->graph != kernel.operations.front().stream->graph)
            fault("a group mixes a captured stream with another");
        if (operation.is_collective() || operation.peer != communicator.rank) continue;
        unmatched += operation.header.signature.call == Call::send ? 1 : -1;
    }
    if (unmatched != 0) fault("a rank's sends to itself and receives from itself do not pair up within one group");

    if (state().settings.tolerate_disagreement) return;
    for (const auto& [handle, other] : live_communicators()) {
        if (other->pending == Communicator::Pending::launch && other->device == communicator.device &&
            share_a_peer(communicator, *other)) {
            fault("a launch on another communicator is still in progress, so ranks may launch in different orders");
        }
    }
}

void announce(Operation& operation, std::uint64_t kernel, int priority) {
    Communicator& communicator = *operation.communicator;
    operation.header.kernel = kernel;
    operation.header.priority = priority;
    operation.header.sequence = communicator.sequences[{channel_of(operation.header.signature.call), operation.peer}]++;
    Header notice = operation.header;
    notice.kind = Header::Kind::launched;
    for (const int peer : operation.partners()) {
        if (peer == communicator.rank) continue;
        communicator.mesh.post(peer, notice);
        communicator.orders[peer].note_own(notice);
    }
}

/// The kernel follows all its streams and the communicator's previous kernel, and all its streams follow it.
void enqueue_kernel(const Kernel& given, Time not_before) {
    const auto kernel = std::make_shared<Kernel>(given);
    Communicator& communicator = *kernel->operations.front().communicator;
    Stream& stream = *kernel->operations.front().stream;
    KernelQueue& queue = kernel_queue(communicator.device);
    ++queue.launched;
    ++state().counters.kernels;
    kernel->injected_error = static_cast<ncclResult_t>(state().kernel_failure.draw());
    kernel->is_lost = state().kernel_loss.draw() != 0;

    for (const Operation& operation : kernel->operations) {
        prepare(*operation.stream);
        stream.clock.merge(operation.stream->clock);
    }
    stream.clock.merge(communicator.last_kernel);

    Work work{[kernel] { run_kernel(*kernel); }, {}, orders_implicitly() ? queue.all : Clock(), not_before};
    for (Operation& operation : kernel->operations) {
        const char* name = name_of(operation.header.signature.call);
        record_accesses(name, {{operation.input, false}, {operation.device_scalar, false}, {operation.output, true}},
                        stream.clock, stream.next());
        work.activities.push_back({name, operation.bytes(), communicator.id, communicator.size});
        announce(operation, queue.launched, stream.priority);
    }
    enqueue(stream, std::move(work));

    for (const Operation& operation : kernel->operations) operation.stream->clock.merge(stream.clock);
    communicator.last_kernel = stream.clock;
    queue.latest[stream.priority] = stream.clock;
    queue.all.merge(stream.clock);
}

void replay(Kernel kernel, cudaStream_t handle) {
    const Lock lock(state().mutex);
    if (kernel.operations.front().communicator->ended) return;
    for (Operation& operation : kernel.operations) {
        operation.stream = find_stream(handle).shared_from_this();
        // A buffer may have been freed since the capture.
        if (!operation.input.bytes.empty())
            operation.input = resolve(operation.input_address, operation.input.bytes.size());
        if (!operation.output.bytes.empty())
            operation.output = resolve(operation.output_address, operation.output.bytes.size());
    }
    enqueue_kernel(kernel, {});
}

void enqueue_or_capture(const Kernel& kernel, Time not_before) {
    Graph* graph = kernel.operations.front().stream->graph.get();
    if (graph == nullptr) return enqueue_kernel(kernel, not_before);
    graph->nodes.emplace_back([kernel](cudaStream_t handle) { replay(kernel, handle); });
}

/// The time that a launch spends in NCCL, during which other threads run. False if a communicator is stopped meanwhile.
bool pass_through(Lock& lock, const std::vector<Operation>& operations, bool awaits_connections) {
    const auto is_stopped = [&] {
        return std::ranges::any_of(operations, [](const Operation& each) { return each.communicator->stopped; });
    };
    KernelQueue& queue = kernel_queue(operations.front().communicator->device);
    if (queue.launching_threads++ > 0 && orders_implicitly())
        fault("two threads launch on one device at once, with NCCL_LAUNCH_ORDER_IMPLICIT=1");
    for (const Operation& operation : operations) ++operation.communicator->threads_inside;

    stall(lock, Stall::launches);
    if (orders_implicitly()) state().changed.wait_for(lock, draw_delay(state().random), is_stopped);
    if (awaits_connections) {
        ++state().counters.waiting_launches;
        state().changed.wait(lock, [&] { return is_stopped() || are_connected(operations); });
        --state().counters.waiting_launches;
    }

    for (const Operation& operation : operations) --operation.communicator->threads_inside;
    --queue.launching_threads;
    if (!is_stopped()) return true;
    state().changed.notify_all();
    return false;
}

}  // namespace

ncclResult_t launch(Lock& lock, const std::vector<Operation>& operations) {
    if (cuda_status() != cudaSuccess) return explain(ncclUnhandledCudaError, "CUDA has failed");
    const std::vector<Kernel> kernels = split_by_communicator(operations);
    for (const Kernel& kernel : kernels) check_launch(kernel);

    const bool blocking = operations.front().communicator->blocking;
    const bool connects = begin_connecting(operations) && state().settings.connects_lazily;
    if (!blocking) ++state().counters.launch_threads;
    if (!pass_through(lock, operations, connects && blocking))
        return explain(ncclInternalError, "the communicator was revoked or aborted during a launch");

    const bool in_progress = !blocking && (state().random() % 8 != 0 || connects);
    for (const Kernel& kernel : kernels) {
        Communicator& communicator = *kernel.operations.front().communicator;
        communicator.awaits_partners = connects;
        if (in_progress) begin_pending(communicator, Communicator::Pending::launch);
        enqueue_or_capture(kernel, communicator.pending_until);
    }
    if (!in_progress) return ncclSuccess;
    for (const Operation& operation : operations) {
        operation.stream->launching = true;
        operation.communicator->launching_streams.push_back(operation.stream);
    }
    return ncclInProgress;
}

}  // namespace tutti::gpu_double
