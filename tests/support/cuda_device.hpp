// What gpu_job.hpp needs of CUDA: the real one, or the double.
#pragma once

#include <tutti/cuda.hpp>

#include <cuda_runtime_api.h>

#include <cstring>

#include "support/gpu_double/control.hpp"
#include "support/job.hpp"

namespace tutti::test {

namespace backend = tutti::cuda;

constexpr bool on_opencl = false;

using Stream = cudaStream_t;

inline void require_cuda(cudaError_t status) {
    REQUIRE_MESSAGE(status == cudaSuccess, std::string(cudaGetErrorString(status)));
}

/// Null on real hardware. What is changed through it is put back when the `GpuJob` ends.
inline gpu_double::Control* the_double() { return gpu_double::control(); }

inline int choose_device(const ProcessSet& set) { return cuda::select_device(set); }

inline Stream open_stream() {
    Stream stream = nullptr;
    require_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

inline void close_stream(Stream stream) { cudaStreamDestroy(stream); }
inline void finish_stream(Stream stream) { require_cuda(cudaStreamSynchronize(stream)); }

inline bool can_hold_streams() { return the_double() != nullptr; }

/// Holds up a stream until it is opened.
class Gate {
public:
    explicit Gate(Stream stream) : number_(the_double()->hold(stream)) {}

    void open() const { the_double()->open(number_); }

private:
    int number_;
};

/// Bytes on the device. Only `read` waits for the stream.
class DeviceMemory {
public:
    DeviceMemory(std::size_t bytes, Stream stream) : bytes_(bytes), stream_(stream) {
        require_cuda(cudaHostAlloc(&pinned_, bytes + 1, cudaHostAllocDefault));
        require_cuda(cudaMalloc(&device_, bytes + 1));
    }
    DeviceMemory(const DeviceMemory&) = delete;

    ~DeviceMemory() {
        cudaStreamSynchronize(stream_);
        cudaFree(device_);
        cudaFreeHost(pinned_);
    }

    void write(const void* source) {
        std::memcpy(pinned_, source, bytes_);
        require_cuda(cudaMemcpyAsync(device_, pinned_, bytes_, cudaMemcpyDefault, stream_));
    }

    void read(void* target) const {
        require_cuda(cudaMemcpyAsync(pinned_, device_, bytes_, cudaMemcpyDefault, stream_));
        finish_stream(stream_);
        std::memcpy(target, pinned_, bytes_);
    }

    void clear() const { require_cuda(cudaMemsetAsync(device_, 0, bytes_, stream_)); }

    template <class T>
    cuda::Span<T> span(std::size_t offset, std::size_t count) const {
        return {static_cast<T*>(device_) + offset, count, stream_};
    }

    cuda::Span<void> erased(ElementType type) const { return {device_, bytes_ / size_of(type), type, stream_}; }

private:
    std::size_t bytes_;
    Stream stream_;
    void* pinned_ = nullptr;
    void* device_ = nullptr;
};

}  // namespace tutti::test
