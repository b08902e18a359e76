#include "launch.hpp"

#include "device.hpp"

namespace tutti::gpu_double {
namespace {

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
    if (communicator.pending != Communicator::Pending::nothing) fault("two threads use one communicator at once");

    int unmatched = 0;
    for (const Operation& operation : kernel.operations) {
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

void announce(Operation& operation, std::uint64_t kernel) {
    Communicator& communicator = *operation.communicator;
    operation.header.kernel = kernel;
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

    for (const Operation& operation : kernel->operations) {
        prepare(*operation.stream);
        stream.clock.merge(operation.stream->clock);
    }
    stream.clock.merge(communicator.last_kernel);

    Work work{[kernel] { run_kernel(*kernel); }, {}, queue.last_kernel, not_before};
    for (Operation& operation : kernel->operations) {
        const char* name = name_of(operation.header.signature.call);
        record_accesses(name, {{operation.input, false}, {operation.device_scalar, false}, {operation.output, true}},
                        stream.clock, stream.next());
        work.activities.push_back({name, operation.bytes(), communicator.id, communicator.size});
        announce(operation, queue.launched);
    }
    enqueue(stream, std::move(work));

    for (const Operation& operation : kernel->operations) operation.stream->clock.merge(stream.clock);
    communicator.last_kernel = stream.clock;
    queue.last_kernel = stream.clock;
}

}  // namespace

ncclResult_t launch(const std::vector<Operation>& operations) {
    if (cuda_status() != cudaSuccess) return explain(ncclUnhandledCudaError, "CUDA has failed");
    const std::vector<Kernel> kernels = split_by_communicator(operations);
    for (const Kernel& kernel : kernels) check_launch(kernel);

    bool connects = false;
    for (const Operation& operation : operations)
        connects |= operation.communicator->launched_kinds.insert(operation.header.signature.call).second;
    connects &= state().settings.connects_lazily;
    const bool in_progress = !operations.front().communicator->blocking && (state().random() % 8 != 0 || connects);
    for (const Kernel& kernel : kernels) {
        Communicator& communicator = *kernel.operations.front().communicator;
        communicator.awaits_partners = connects;
        if (in_progress) begin_pending(communicator, Communicator::Pending::launch);
        enqueue_kernel(kernel, communicator.pending_until);
    }
    if (!in_progress) return ncclSuccess;
    for (const Operation& operation : operations) {
        operation.stream->launching = true;
        operation.communicator->launching_streams.push_back(operation.stream);
    }
    return ncclInProgress;
}

}  // namespace tutti::gpu_double
