// Streams, and the threads that run their work.
#pragma once

#include <map>

#include "clock.hpp"
#include "graph.hpp"
#include "state.hpp"

namespace tutti::gpu_double {

struct Work {
    /// Runs without the lock, and not at all after a sticky error.
    std::function<void()> run;
    std::vector<Activity> activities{};
    /// Delays the work, but is no order that the program may rely on.
    Clock also_after{};
    Time not_before{};
};

struct Stream : std::enable_shared_from_this<Stream> {
    enum class Kind { legacy, blocking, non_blocking };

    std::uint64_t id = 0;
    int device = 0;
    Kind kind = Kind::blocking;
    int priority = 0;
    std::shared_ptr<Graph> graph;  ///< While it is being captured.
    bool destroyed = false;
    bool launching = false;  ///< NCCL has not yet said that its latest kernel is on the stream.
    Clock clock;             ///< All that the next work comes after.

    std::shared_ptr<Progress> progress = std::make_shared<Progress>();
    std::uint64_t queued = 0;
    std::deque<Work> queue;
    std::condition_variable has_work;
    bool has_thread = false;
    std::mt19937_64 random;

    /// When the work that is queued next will end.
    Moment next() const { return {progress, queued + 1}; }
};

/// The NCCL kernels of one device.
struct KernelQueue {
    std::uint64_t id = std::uint64_t{std::random_device()()} << 32 | std::random_device()();
    std::uint64_t launched = 0;
    int launching_threads = 0;
    Clock all;
    std::map<int, Clock> latest;  ///< By priority.
};

inline KernelQueue& kernel_queue(int device) { return the<std::map<int, KernelQueue>>()[device]; }

cudaStream_t create_stream(Stream::Kind kind, int priority);
void destroy_stream(cudaStream_t handle);

/// A fault unless the stream is live.
Stream& find_stream(cudaStream_t handle);

/// Precedes whatever is queued: checks that the stream may take it, and adds the waits that the legacy stream implies.
void prepare(Stream& stream);

/// Finds and prepares a stream, which must be of the current device.
Stream& stream_for_work(cudaStream_t handle);

/// The same, for work that may be captured. It leaves a captured stream unprepared.
Stream& stream_for_work_or_capture(cudaStream_t handle);

void enqueue(Stream& stream, Work work);

/// What a query of the stream asks about.
Clock end_of_stream(const Stream& stream);
Clock end_of_device(int device);

/// Waits, but tells the program nothing. Returns the sticky error, if there is one.
cudaError_t await(Lock& lock, const Clock& clock);

cudaError_t synchronize(Lock& lock, Clock clock);
cudaError_t query(const Clock& clock);

}  // namespace tutti::gpu_double
