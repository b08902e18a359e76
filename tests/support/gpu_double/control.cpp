#include "control.hpp"

#include "communicator.hpp"

namespace tutti::gpu_double {
namespace {

class Controller final : public Control {
public:
    Settings settings() override {
        const Lock lock(state().mutex);
        return state().settings;
    }

    void configure(const Settings& settings) override {
        const Lock lock(state().mutex);
        if (settings.seed != state().settings.seed) state().random.seed(settings.seed);
        state().settings = settings;
        hollow = settings.hollow;
        state().changed.notify_all();
    }

    void fail_kernel(int nth, int nccl_error) override {
        const Lock lock(state().mutex);
        state().kernel_failure = {nth, nccl_error};
    }

    void lose_kernel(int nth) override {
        const Lock lock(state().mutex);
        state().kernel_loss = {nth, 1};
    }

    void report_losses(int nccl_error) override {
        const Lock lock(state().mutex);
        for (const auto& [handle, communicator] : live_communicators()) {
            if (communicator->has_lost_data)
                communicator->error = explain(static_cast<ncclResult_t>(nccl_error), "the test lost a kernel's data");
        }
        state().changed.notify_all();
    }

    void fail_init(int nth, int nccl_error) override {
        const Lock lock(state().mutex);
        state().init_failure = {nth, nccl_error};
    }

    void fail_cuda(int cuda_error) override {
        const Lock lock(state().mutex);
        state().sticky_error = static_cast<cudaError_t>(cuda_error);
        if (cuda_error == cudaSuccess) return;
        for (const auto& [handle, communicator] : live_communicators()) communicator->mesh.interrupt();
        state().changed.notify_all();
    }

    int hold(CUstream_st* handle) override {
        const Lock lock = enter("Control::hold");
        const int gate = ++last_gate_;
        closed_gates_.insert(gate);
        Stream& stream = find_stream(handle);
        prepare(stream);
        enqueue(stream, {[this, gate] { await_opening(gate); }});
        return gate;
    }

    void open(int gate) override {
        const Lock lock(state().mutex);
        closed_gates_.erase(gate);
        state().changed.notify_all();
    }

    Counters counters() override {
        const Lock lock(state().mutex);
        return state().counters;
    }

    std::vector<BlockingCall> blocking_calls() override {
        const Lock lock(state().mutex);
        return {state().blocking_calls.begin(), state().blocking_calls.end()};
    }

    std::vector<Activity> timeline() override {
        const Lock lock(state().mutex);
        return {state().timeline.begin(), state().timeline.end()};
    }

    std::uint64_t stream_id(CUstream_st* stream) override {
        const Lock lock = enter("Control::stream_id");
        return find_stream(stream).id;
    }

    void clear() override {
        const Lock lock(state().mutex);
        state().timeline.clear();
        state().blocking_calls.clear();
        const Counters old = state().counters;
        state().counters = {.live_device_bytes = old.live_device_bytes,
                            .peak_device_bytes = old.live_device_bytes,
                            .live_pinned_bytes = old.live_pinned_bytes,
                            .peak_pinned_bytes = old.live_pinned_bytes,
                            .live_communicators = old.live_communicators,
                            .waiting_inits = old.waiting_inits,
                            .waiting_launches = old.waiting_launches,
                            .stalled_calls = old.stalled_calls,
                            .live_registrations = old.live_registrations,
                            .live_executable_graphs = old.live_executable_graphs,
                            .live_streams = old.live_streams,
                            .live_events = old.live_events};
    }

private:
    void await_opening(int gate) {
        Lock lock(state().mutex);
        state().changed.wait(lock,
                             [&] { return !closed_gates_.contains(gate) || state().sticky_error != cudaSuccess; });
    }

    int last_gate_ = 0;
    std::set<int> closed_gates_;
};

}  // namespace

extern "C" Control* gpu_double_control() { return &the<Controller>(); }

}  // namespace tutti::gpu_double
