// For tests that run on every rank with a device: a real GPU or the double, or OpenCL's if TEST_OPENCL is defined.
#pragma once

#include <cstring>
#include <map>
#include <numeric>

#ifdef TEST_OPENCL
#include "support/opencl_device.hpp"
#else
#include "support/cuda_device.hpp"
#endif

namespace tutti::test {

using namespace std::chrono_literals;

/// What the launcher has said, for choosing a rank's `Config::gpu` before it joins.
inline int launched_rank() { return std::stoi(std::getenv("TUTTI_RANK")); }
inline int launched_size() { return std::stoi(std::getenv("TUTTI_SIZE")); }
inline bool is_launched_last() { return launched_rank() + 1 == launched_size(); }

inline int launched_host() {
    const char* host = std::getenv("TUTTI_VIRTUAL_HOST");
    return host != nullptr ? std::stoi(host) : 0;
}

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

/// A rank whose `config.gpu` is off has no device and no stream, and its arrays are on the host.
struct GpuJob : Job {
    explicit GpuJob(const Config& config = {}) : Job(config), has_device(config.gpu.value_or(true)) {
        if (the_double() == nullptr) return;
        settings = the_double()->settings();
        the_double()->clear();
    }
    GpuJob(const GpuJob&) = delete;

    ~GpuJob() {
        if (the_double() != nullptr) the_double()->configure(settings);
        if (has_device) close_stream(stream);
    }

    /// Lets ranks launch what does not match, as hardware does.
    static void tolerate_disagreement(gpu_double::Breakdown breakdown = gpu_double::Breakdown::either) {
        if (the_double() == nullptr) return;
        configure_double([&](gpu_double::Settings& changed) {
            changed.tolerate_disagreement = true;
            changed.breakdown = breakdown;
        });
    }

    /// Gives each lane of `set` its communicator, and makes its allreduces of `count` elements warm.
    template <class T = float>
    void warm_up(const ProcessSet& set, std::size_t count = 1, const ReductionOptions& options = {}) const;

    Future<> hand_over(const Future<>& operation) const { return backend::hand_over(operation, stream); }

    bool has_device;
    int device = has_device ? choose_device(world) : -1;
    Stream stream = has_device ? open_stream() : nullptr;
    gpu_double::Settings settings;
};

/// Elements on the device or on the host. The device's are written on the job's stream, and nobody waits for that.
template <class T>
class Array {
public:
    Array(const GpuJob& job, std::span<const T> values, bool on_device = true) : count_(values.size()) {
        if (on_device && job.has_device) {
            device_.emplace(count_ * sizeof(T), job.stream);
        } else {
            host_.resize(count_);
        }
        write(values);
    }
    Array(const GpuJob& job, std::size_t count, T value, bool on_device = true)
        : Array(job, std::vector<T>(count, value), on_device) {}

    void write(std::span<const T> values) {
        if (count_ == 0) return;
        if (device_) return device_->write(values.data());
        std::ranges::copy(values, host_.begin());
    }

    std::vector<T> read() const {
        if (!device_ || count_ == 0) return host_;
        std::vector<T> values(count_);
        device_->read(values.data());
        return values;
    }

    /// These three are for an array on the device. `clear` is queued on the stream.
    backend::Span<T> span() const { return device_->template span<T>(0, count_); }
    backend::Span<void> erased(ElementType type) const { return device_->erased(type); }
    void clear() const { device_->clear(); }

    BasicBuffer<T> all() const { return part(0, count_); }

    BasicBuffer<T> part(std::size_t offset, std::size_t count) const {
        if (device_) return device_->template span<T>(offset, count);
        return {host_.data() + offset, count};
    }

private:
    std::size_t count_;
    std::optional<DeviceMemory> device_;
    mutable std::vector<T> host_;
};

template <class T>
void GpuJob::warm_up(const ProcessSet& set, std::size_t count, const ReductionOptions& options) const {
    const Array<T> data(*this, count, T());
    for (int lane = 0; lane < set.lanes(); ++lane) set.allreduce(data.all(), options).get();
}

/// For data that was each member's rank plus 1, before it was summed.
inline void check_sum(const GpuJob& job, const Array<int>& data, int factor = 1) {
    const std::vector<int> values = data.read();
    CHECK(values == std::vector<int>(values.size(), factor * job.triangle()));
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
