// For tests that run on every rank with a GPU: a real one, or the double.
#pragma once

#include <tutti/cuda.hpp>

#include <cuda_runtime_api.h>

#include <cstring>
#include <map>
#include <numeric>

#include "support/gpu_double/control.hpp"
#include "support/job.hpp"

namespace tutti::test {

using namespace std::chrono_literals;

inline void require_cuda(cudaError_t status) {
    REQUIRE_MESSAGE(status == cudaSuccess, std::string(cudaGetErrorString(status)));
}

/// Null on real hardware. What is changed through it is put back when the `GpuJob` ends.
inline gpu_double::Control* the_double() { return gpu_double::control(); }

template <class Change>
void configure_double(Change change) {
    gpu_double::Settings settings = the_double()->settings();
    change(settings);
    the_double()->configure(settings);
}

/// How often each kind of work has run since the double was cleared.
inline std::map<std::string, int> work_done() {
    std::map<std::string, int> counts;
    for (const gpu_double::Activity& activity : the_double()->timeline()) ++counts[std::string(activity.kind)];
    return counts;
}

struct GpuJob : Job {
    explicit GpuJob(const Config& config = {}) : Job(config) {
        require_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        if (the_double() == nullptr) return;
        settings = the_double()->settings();
        the_double()->clear();
    }
    GpuJob(const GpuJob&) = delete;

    ~GpuJob() {
        cudaStreamDestroy(stream);
        if (the_double() != nullptr) the_double()->configure(settings);
    }

    /// Lets ranks launch what does not match, as hardware does.
    static void tolerate_disagreement(gpu_double::Breakdown breakdown = gpu_double::Breakdown::either) {
        if (the_double() == nullptr) return;
        configure_double([&](gpu_double::Settings& changed) {
            changed.tolerate_disagreement = true;
            changed.breakdown = breakdown;
        });
    }

    /// Gives each lane of `set` its communicator.
    void warm_up(const ProcessSet& set) const;

    int device = cuda::select_device(world);
    cudaStream_t stream = nullptr;
    gpu_double::Settings settings;
};

/// Elements on the device or on the host. The device's are written on the job's stream, and nobody waits for that.
template <class T>
class Array {
public:
    Array(const GpuJob& job, std::span<const T> values, bool on_device = true)
        : stream_(job.stream), count_(values.size()), on_device_(on_device) {
        require_cuda(cudaHostAlloc(&host_, bytes() + 1, cudaHostAllocDefault));
        if (on_device) require_cuda(cudaMalloc(&device_, bytes() + 1));
        write(values);
    }
    Array(const GpuJob& job, std::size_t count, T value, bool on_device = true)
        : Array(job, std::vector<T>(count, value), on_device) {}
    Array(const Array&) = delete;

    ~Array() {
        cudaStreamSynchronize(stream_);
        cudaFree(device_);
        cudaFreeHost(host_);
    }

    void write(std::span<const T> values) {
        if (count_ == 0) return;
        std::memcpy(host_, values.data(), bytes());
        if (on_device_) require_cuda(cudaMemcpyAsync(device_, host_, bytes(), cudaMemcpyDefault, stream_));
    }

    std::vector<T> read() const {
        if (on_device_ && count_ > 0) {
            require_cuda(cudaMemcpyAsync(host_, device_, bytes(), cudaMemcpyDefault, stream_));
            require_cuda(cudaStreamSynchronize(stream_));
        }
        return {static_cast<T*>(host_), static_cast<T*>(host_) + count_};
    }

    cuda::Span<T> span() const { return {static_cast<T*>(device_), count_, stream_}; }
    BasicBuffer<T> all() const { return part(0, count_); }

    BasicBuffer<T> part(std::size_t offset, std::size_t count) const {
        if (on_device_) return span().subspan(offset, count);
        return {static_cast<T*>(host_) + offset, count};
    }

private:
    std::size_t bytes() const { return count_ * sizeof(T); }

    cudaStream_t stream_;
    std::size_t count_;
    bool on_device_;
    void* host_ = nullptr;
    void* device_ = nullptr;
};

inline void GpuJob::warm_up(const ProcessSet& set) const {
    const Array<float> data(*this, 1, 0);
    for (int lane = 0; lane < set.lanes(); ++lane) set.allreduce(data.all()).get();
}

/// Whether `found` is `expected`, bit for bit. It says where not, without printing them whole.
template <class T>
bool is_same(const std::vector<T>& found, const std::vector<T>& expected) {
    if (found.size() != expected.size()) return false;
    if (found.empty() || std::memcmp(found.data(), expected.data(), found.size() * sizeof(T)) == 0) return true;
    const auto bytes = std::as_bytes(std::span(found));
    const auto wrong = std::ranges::mismatch(bytes, std::as_bytes(std::span(expected))).in1 - bytes.begin();
    MESSAGE("element ", wrong / sizeof(T), " of ", found.size(), " differs");
    return false;
}

}  // namespace tutti::test
