// The runtime's functions for streams and events.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <map>

#include "device.hpp"
#include "stream.hpp"

namespace tutti::gpu_double {
namespace {

constexpr int highest_priority = -5;

struct Event {
    int device = 0;
    Clock clock{};  ///< Empty, and so reached, until the event is recorded.
};

using Events = std::map<cudaEvent_t, Event>;

Event& find_event(cudaEvent_t handle) {
    const auto found = the<Events>().find(handle);
    if (found == the<Events>().end()) fault("an event is used that has been destroyed, or was never created");
    return found->second;
}

void call_host_function(cudaHostFn_t function, void* argument, const Clock& before) {
    {
        const Lock lock(state().mutex);
        before.observe();
    }
    in_host_function = true;
    function(argument);
    in_host_function = false;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
    return runtime_call(__func__, [&](Lock&) {
        if (lowest != nullptr) *lowest = 0;
        if (highest != nullptr) *highest = highest_priority;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
    return runtime_call(__func__, [&](Lock&) {
        if (flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
        *stream = create_stream(flags == cudaStreamNonBlocking ? Stream::Kind::non_blocking : Stream::Kind::blocking,
                                std::clamp(priority, highest_priority, 0));
        return cudaSuccess;
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return runtime_call(__func__, [&](Lock&) {
        destroy_stream(stream);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return stream_call(__func__, [&](Lock&) { return query(end_of_stream(find_stream(stream))); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return stream_call(__func__, [&](Lock& lock) { return synchronize(lock, end_of_stream(find_stream(stream))); });
}

cudaError_t cudaDeviceSynchronize() {
    return stream_call(__func__, [&](Lock& lock) { return synchronize(lock, end_of_device(current_device())); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return stream_call(__func__, [&](Lock&) {
        if (flags != cudaEventWaitDefault) return cudaErrorInvalidValue;
        stream_for_work(stream).clock.merge(find_event(event).clock);
        return cudaSuccess;
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t handle, cudaHostFn_t function, void* argument) {
    if (hollow) {
        function(argument);
        return cudaSuccess;
    }
    return runtime_call(__func__, [&](Lock&) {
        Stream& stream = stream_for_work(handle);
        enqueue(stream,
                {[=, before = stream.clock] { call_host_function(function, argument, before); }, {{"host function"}}});
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    return runtime_call(__func__, [&](Lock&) {
        if (flags > (cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess))
            return cudaErrorInvalidValue;
        *event = new_handle<cudaEvent_t>();
        the<Events>()[*event] = {current_device()};
        ++state().counters.live_events;
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return runtime_call(__func__, [&](Lock&) {
        find_event(event);
        the<Events>().erase(event);
        --state().counters.live_events;
        return cudaSuccess;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
    return stream_call(__func__, [&](Lock&) {
        Event& event = find_event(handle);
        event.clock = stream_for_work(stream).clock;
        if (event.device != current_device()) fault("an event is recorded on a stream of another device");
        return cudaSuccess;
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return stream_call(__func__, [&](Lock&) { return query(find_event(event).clock); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return stream_call(__func__, [&](Lock& lock) { return synchronize(lock, find_event(event).clock); });
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double
