#include "stream.hpp"

#include <map>

#include "device.hpp"

namespace tutti::gpu_double {
namespace {

struct Streams {
    std::uint64_t last_id = 0;
    std::vector<std::shared_ptr<Stream>> all;  ///< With destroyed ones, until the host has seen their work end.
    std::map<cudaStream_t, Stream*> created;
    std::map<std::pair<int, int>, Stream*> implicit;  ///< By thread number, 0 for the legacy stream, and device.
    int last_thread = 0;
};

Stream* add_stream(Stream::Kind kind) {
    auto& streams = the<Streams>();
    std::erase_if(streams.all,
                  [](const auto& old) { return old->destroyed && old->progress->observed == old->queued; });
    Stream& stream = *streams.all.emplace_back(std::make_shared<Stream>());
    stream.id = ++streams.last_id;
    stream.device = current_device();
    stream.kind = kind;
    stream.random.seed(state().settings.seed * 1'000'003 + stream.id);
    return &stream;
}

Stream& implicit_stream(int thread, Stream::Kind kind) {
    Stream*& stream = the<Streams>().implicit[{thread, current_device()}];
    if (stream == nullptr) stream = add_stream(kind);
    return *stream;
}

void merge_implied_waits(const Stream& stream, Clock& clock) {
    if (stream.kind == Stream::Kind::non_blocking) return;
    const auto counterpart = stream.kind == Stream::Kind::legacy ? Stream::Kind::blocking : Stream::Kind::legacy;
    for (const auto& other : the<Streams>().all) {
        if (other->device == stream.device && other->kind == counterpart) clock.merge(other->clock);
    }
}

void check_usable(const Stream& stream) {
    if (stream.launching)
        fault("a stream is used while a launch on it is in progress: poll ncclCommGetAsyncError first");
    if (stream.graph != nullptr) fault("a stream is used while it is being captured into a graph");
}

void run_work(Lock& lock, Stream& stream, Work& work) {
    if (await(lock, work.also_after) != cudaSuccess) return;
    const Time start = std::max(now(), work.not_before) + draw_delay(stream.random);
    lock.unlock();
    std::this_thread::sleep_until(start);
    const Time begin = now();
    work.run();
    const Time end = now();
    lock.lock();
    for (Activity& activity : work.activities) {
        activity.stream = stream.id;
        activity.priority = stream.priority;
        activity.begin = begin;
        activity.end = end;
        note_activity(activity);
    }
}

/// Ends when the stream has been idle for a while, so that forgotten streams cost no threads.
void serve_stream(Stream& stream) {
    Lock lock(state().mutex);
    while (true) {
        stream.has_work.wait_for(lock, std::chrono::seconds(1),
                                 [&] { return !stream.queue.empty() || stream.destroyed; });
        if (stream.queue.empty()) break;
        run_work(lock, stream, stream.queue.front());
        stream.queue.pop_front();
        ++stream.progress->done;
        state().changed.notify_all();
    }
    stream.has_thread = false;
}

}  // namespace

cudaStream_t create_stream(Stream::Kind kind, int priority) {
    const auto handle = new_handle<cudaStream_t>();
    Stream* stream = the<Streams>().created[handle] = add_stream(kind);
    stream->priority = priority;
    ++state().counters.live_streams;
    return handle;
}

void destroy_stream(cudaStream_t handle) {
    Stream& stream = find_stream(handle);
    check_usable(stream);
    if (the<Streams>().created.erase(handle) == 0) fault("a default stream is destroyed");
    stream.destroyed = true;
    stream.has_work.notify_one();
    --state().counters.live_streams;
}

Stream& find_stream(cudaStream_t handle) {
    auto& streams = the<Streams>();
    if (handle == nullptr || handle == cudaStreamLegacy) return implicit_stream(0, Stream::Kind::legacy);
    if (handle == cudaStreamPerThread) {
        thread_local const int thread = ++streams.last_thread;
        return implicit_stream(thread, Stream::Kind::blocking);
    }
    const auto found = streams.created.find(handle);
    if (found == streams.created.end()) fault("a stream is used that has been destroyed, or was never created");
    return *found->second;
}

void prepare(Stream& stream) {
    if (stream.destroyed) fault("a stream is used that has been destroyed");
    check_usable(stream);
    merge_implied_waits(stream, stream.clock);
}

Stream& stream_for_work(cudaStream_t handle) {
    Stream& stream = stream_for_work_or_capture(handle);
    check_usable(stream);
    return stream;
}

Stream& stream_for_work_or_capture(cudaStream_t handle) {
    Stream& stream = find_stream(handle);
    if (stream.device != current_device()) {
        fault("the current device is " + std::to_string(current_device()) + ", but the stream belongs to device " +
              std::to_string(stream.device));
    }
    if (stream.graph == nullptr) prepare(stream);
    return stream;
}

void enqueue(Stream& stream, Work work) {
    work.also_after.merge(stream.clock);
    if (state().settings.shares_queues) work.also_after.merge(kernel_queue(stream.device).latest[stream.priority]);
    stream.queue.push_back(std::move(work));
    stream.clock.merge(stream.next());
    ++stream.queued;
    stream.has_work.notify_one();
    if (!stream.has_thread) start_thread([owned = stream.shared_from_this()] { serve_stream(*owned); }).detach();
    stream.has_thread = true;
}

Clock end_of_stream(const Stream& stream) {
    check_usable(stream);
    Clock clock = stream.clock;
    if (stream.kind == Stream::Kind::legacy) merge_implied_waits(stream, clock);
    return clock;
}

Clock end_of_device(int device) {
    Clock clock;
    for (const auto& stream : the<Streams>().all) {
        if (stream->device == device) clock.merge(stream->clock);
    }
    return clock;
}

cudaError_t await(Lock& lock, const Clock& clock) {
    state().changed.wait(lock, [&] { return clock.reached(); });
    return state().sticky_error;
}

cudaError_t synchronize(Lock& lock, Clock clock) {
    const cudaError_t error = await(lock, clock);
    return error != cudaSuccess ? error : query(clock);
}

cudaError_t query(const Clock& clock) {
    if (!clock.reached()) return cudaErrorNotReady;
    clock.observe();
    return cudaSuccess;
}

}  // namespace tutti::gpu_double
