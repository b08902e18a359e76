#include "cli/bench/gpu_rig.hpp"

#include <tutti/cuda.hpp>

#include <cstdlib>
#include <thread>

namespace tutti::detail {

GpuRig::GpuRig(const ProcessSet& set, std::size_t bytes)
    : device_(gpu::open_device(cuda::select_device(set))),
      host_(device_.allocate_pinned(bytes)),
      twin_(device_.allocate(bytes)) {
    // tutti meets NCCL first, because it explains what NCCL would only refuse, such as a shared GPU.
    set.allreduce(twin_of(Buffer(host_.get(), 1, ElementType::uint8))).get();

    gpu::Communicator::Id id{};
    if (set.rank() == 0) id = device_.make_id();
    set.broadcast(id).get();
    const std::atomic<bool> is_given_up = false;
    communicator_ = device_.connect(id, set.size(), set.rank(), is_given_up);
}

NcclMode GpuRig::mode() const {
    const char* const blocking = std::getenv("NCCL_COMM_BLOCKING");
    return {device_.library_version(), blocking != nullptr && std::strtol(blocking, nullptr, 0) == 1};
}

void GpuRig::upload(Buffer buffer) {
    if (buffer.count() > 0) device_.copy(start_of(twin_of(buffer)), start_of(buffer), bytes_of(buffer), stream_.get());
    await_stream();
}

void GpuRig::download(Buffer buffer) {
    if (buffer.count() > 0) device_.copy(start_of(buffer), start_of(twin_of(buffer)), bytes_of(buffer), stream_.get());
    await_stream();
}

Task<> GpuRig::call_tutti(const BenchCollective& collective, const Trial& trial, Pace pace, int calls) {
    const Trial twin = twin_of(trial);
    if (pace == Pace::awaited) {
        co_await make_calls(collective, twin, calls);
        co_return;
    }
    std::vector<Future<>> operations;
    for (int call = 0; call < calls; ++call) {
        std::size_t next = operations.size();
        operations.push_back(collective.start(twin));
        if (collective.start_second != nullptr) operations.push_back(collective.start_second(twin));
        for (; next < operations.size(); ++next)
            co_await cuda::hand_over(operations[next], reinterpret_cast<cuda::Stream>(stream_.get()));
    }
    for (Future<>& operation : operations) co_await operation;
    await_stream();
}

void GpuRig::call_bare(const BenchCollective& collective, const Trial& trial, Pace pace, int calls) {
    const Launches launches = collective.bare(twin_of(trial));
    for (int call = 1; call <= calls; ++call) {
        communicator_->launch(launches, stream_.get());
        while (!communicator_->is_settled()) std::this_thread::yield();
        if (pace == Pace::awaited || call == calls) await_stream();
    }
}

Buffer GpuRig::twin_of(Buffer buffer) const {
    return cuda::Span<void>(twin_.get() + (start_of(buffer) - host_.get()), buffer.count(), buffer.type(),
                            reinterpret_cast<cuda::Stream>(stream_.get()));
}

Trial GpuRig::twin_of(const Trial& trial) const {
    return {trial.set, twin_of(trial.in), twin_of(trial.out), trial.op, trial.root};
}

/// Polls as nccl-tests does: a kernel whose communicator has failed never ends.
void GpuRig::await_stream() {
    while (!device_.is_idle(stream_.get())) {
        communicator_->is_settled();
        std::this_thread::yield();
    }
}

}  // namespace tutti::detail
