#include "cli/bench/gpu_runner.hpp"

#include <tutti/detail/device_calls.hpp>

#include <thread>

#include "device/indexed_platform.hpp"

namespace tutti::detail {

namespace {

[[maybe_unused]] const bool is_gpu_use_announced = announce_gpu_use(gpu::default_platform_number);

}  // namespace

GpuRunner::GpuRunner(const ProcessSet& set, std::size_t bytes)
    : device_(gpu::default_platform().open_device(select_device(set, gpu::default_platform_number))),
      host_(device_.allocate_pinned(bytes)),
      device_memory_(device_.allocate(bytes)) {
    // tutti meets the library first, because it explains what the library would only refuse, such as a shared GPU.
    set.allreduce(on_device(Buffer(host_.get(), 1, ElementType::uint8))).get();

    gpu::CollectiveLibrary& library = *device_.library();
    const std::string id = set.broadcast_value(set.rank() == 0 ? library.make_id() : "").get();
    communicator_ = library.connect(id, set.size(), set.rank());
}

void GpuRunner::upload(Buffer buffer) {
    if (buffer.count() > 0)
        device_.copy(start_of(on_device(buffer)), start_of(buffer), bytes_of(buffer), stream_.get());
    await_stream();
}

void GpuRunner::download(Buffer buffer) {
    if (buffer.count() > 0)
        device_.copy(start_of(buffer), start_of(on_device(buffer)), bytes_of(buffer), stream_.get());
    await_stream();
}

Task<> GpuRunner::call_tutti(const BenchCollective& collective, const Trial& trial, Pace pace, int calls) {
    const Trial device_trial = on_device(trial);
    if (pace == Pace::awaited) {
        co_await make_calls(collective, device_trial, calls);
        co_return;
    }
    std::vector<Future<>> operations;
    for (int call = 0; call < calls; ++call) {
        std::size_t next = operations.size();
        operations.push_back(collective.start(device_trial));
        if (collective.start_second != nullptr) operations.push_back(collective.start_second(device_trial));
        for (; next < operations.size(); ++next) co_await hand_over(operations[next], stream_.get());
    }
    for (Future<>& operation : operations) co_await operation;
    await_stream();
}

void GpuRunner::call_bare(const BenchCollective& collective, const Trial& trial, Pace pace, int calls) {
    const Launches launches = collective.bare(on_device(trial));
    for (int call = 1; call <= calls; ++call) {
        communicator_->launch(launches, stream_.get());
        if (pace == Pace::awaited || call == calls) await_stream();
    }
}

Buffer GpuRunner::on_device(Buffer buffer) const {
    View view = view_of(buffer);
    view.data = device_memory_.get() + (start_of(buffer) - host_.get());
    view.on_device = true;
    view.platform = gpu::default_platform_number;
    view.stream = stream_.get();
    return Access::make<Buffer>(view);
}

Trial GpuRunner::on_device(const Trial& trial) const {
    return {trial.set, on_device(trial.in), on_device(trial.out), trial.op, trial.root};
}

/// Polls as nccl-tests does: a kernel whose communicator has failed never ends.
void GpuRunner::await_stream() {
    device_.record(end_.get(), stream_.get());
    while (!device_.has_happened(end_.get())) {
        communicator_->check();
        std::this_thread::yield();
    }
}

}  // namespace tutti::detail
