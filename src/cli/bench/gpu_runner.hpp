// Makes the benchmark's calls on a GPU: through tutti, and through a blocking communicator of its own, on the stream of
// the buffers.
#pragma once

#include <tutti/task.hpp>

#include <memory>
#include <string>

#include "cli/bench/collectives.hpp"
#include "device/device.hpp"

namespace tutti::detail {

enum class Pace {
    awaited,  ///< The host waits for each call to end.
    queued,   ///< The calls follow each other on a stream, and the host waits for the last.
};

/// Has host memory, and a copy of it on this rank's GPU. Every buffer that it is given lies in the host memory, and
/// stands for the same part of that copy. Its stream is idle whenever one of its functions has finished.
class GpuRunner {
public:
    /// A collective, which blocks.
    GpuRunner(const ProcessSet& set, std::size_t bytes);

    std::string library_version() const { return device_.library()->version(); }
    std::byte* host_memory() const noexcept { return host_.get(); }

    void upload(Buffer buffer);
    void download(Buffer buffer);

    Task<> call_tutti(const BenchCollective& collective, const Trial& trial, Pace pace, int calls);

    /// The library must be able to do the call.
    void call_bare(const BenchCollective& collective, const Trial& trial, Pace pace, int calls);

private:
    Buffer on_device(Buffer buffer) const;
    Trial on_device(const Trial& trial) const;
    void await_stream();

    gpu::Device& device_;
    gpu::Owned<gpu::Stream> stream_ = device_.make_stream(gpu::Priority::normal);
    gpu::Owned<gpu::Event> end_ = device_.make_event();
    gpu::Owned<std::byte> host_;
    gpu::Owned<std::byte> device_memory_;
    std::unique_ptr<gpu::Communicator> communicator_;  // goes first: freeing memory would wait for its kernels
};

}  // namespace tutti::detail
