#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "device/cuda/communicator.hpp"
#include "device/cuda/library.hpp"
#include "device/device.hpp"

namespace tutti::detail::gpu {

namespace {

cudaStream_t native(Stream* stream) noexcept { return reinterpret_cast<cudaStream_t>(stream); }
cudaEvent_t native(Event* event) noexcept { return reinterpret_cast<cudaEvent_t>(event); }

std::string_view variable(const char* name, std::string_view otherwise = {}) noexcept {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : otherwise;
}

class CudaDevice final : public Device {
public:
    explicit CudaDevice(int index) : index_(index) {
        const SignalBlock block;  // for the driver's threads
        CUcontext before = nullptr;
        cuda_.get_context(&before);
        make_current();
        cuda_.get_context(&context_);
        cuda_.set_context(before);
    }

    int index() const noexcept override { return index_; }

    std::string identity() override {
        if (variable("NCCL_MULTI_RANK_GPU_ENABLE", "0") != "0") return {};
        std::array<char, 32> bus{};
        call("identify its GPU", cuda_.bus_id, bus.data(), static_cast<int>(bus.size()), index_);
        return fmt::format("{} {}", bus.data(), variable("NCCL_HOSTID"));
    }

    void make_current() override { check(cuda_.set_device(index_), fmt::format("use GPU {}", index_)); }

    Owned<Stream> make_stream() override {
        cudaStream_t stream = nullptr;
        call("make a CUDA stream", cuda_.stream_create, &stream, cudaStreamNonBlocking);
        return {reinterpret_cast<Stream*>(stream),
                [this](Stream* made) { release(cuda_.stream_destroy, native(made)); }};
    }

    Owned<Event> make_event() override {
        cudaEvent_t event = nullptr;
        call("make a CUDA event", cuda_.event_create, &event, cudaEventDisableTiming);
        return {reinterpret_cast<Event*>(event), [this](Event* made) { release(cuda_.event_destroy, native(made)); }};
    }

    void record(Event* event, Stream* stream) override {
        call("record an event on a stream", cuda_.event_record, native(event), native(stream));
    }

    void wait(Stream* stream, Event* event) override {
        call("make a stream wait", cuda_.stream_wait_event, native(stream), native(event), 0);
    }

    bool has_happened(Event* event) override {
        const cudaError_t status = query(cuda_.event_query, native(event));
        if (status != cudaErrorNotReady) check(status, "go on, since its GPU has failed");
        return status == cudaSuccess;
    }

    bool is_idle(Stream* stream) noexcept override {
        return query(cuda_.stream_query, native(stream)) != cudaErrorNotReady;
    }

    void await_idle(Stream* stream) override { call("wait for a stream", cuda_.stream_synchronize, native(stream)); }

    bool is_captured(Stream* stream) override {
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        call("use the buffer's stream", cuda_.stream_is_capturing, native(stream), &status);
        return status != cudaStreamCaptureStatusNone;
    }

    bool is_per_thread(Stream* stream) const noexcept override { return native(stream) == cudaStreamPerThread; }

    Owned<std::byte> allocate(std::size_t bytes) override {
        void* memory = nullptr;
        call(fmt::format("allocate {} bytes on GPU {}", bytes, index_), cuda_.malloc, &memory, bytes);
        return {static_cast<std::byte*>(memory), [this](std::byte* made) { release(cuda_.free, made); }};
    }

    Owned<std::byte> allocate_pinned(std::size_t bytes) override {
        void* memory = nullptr;
        call(fmt::format("pin {} bytes of host memory", bytes), cuda_.host_alloc, &memory, bytes, cudaHostAllocDefault);
        return {static_cast<std::byte*>(memory), [this](std::byte* made) { release(cuda_.free_host, made); }};
    }

    Owned<std::byte> allocate_on(Stream* stream, std::size_t bytes) override {
        void* memory = nullptr;
        call(fmt::format("allocate {} bytes on GPU {}", bytes, index_), cuda_.malloc_async, &memory, bytes,
             native(stream));
        return {static_cast<std::byte*>(memory),
                [this, stream](std::byte* made) { release(cuda_.free_async, made, native(stream)); }};
    }

    void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) override {
        call("copy device memory", cuda_.memcpy_async, to, from, bytes, cudaMemcpyDefault, native(stream));
    }

    void clear(std::byte* memory, std::size_t bytes, Stream* stream) override {
        call("clear device memory", cuda_.memset_async, memory, 0, bytes, native(stream));
    }

    std::string library_version() override { return nccl().version; }

    Communicator::Id make_id() override {
        const ContextGuard guard(cuda_, context_);
        return NcclCommunicator::make_id();
    }

    std::unique_ptr<Communicator> connect(const Communicator::Id& id, int size, int rank,
                                          const std::atomic<bool>& is_given_up) override {
        auto communicator = std::make_unique<NcclCommunicator>(context_);
        communicator->connect(id, size, rank, is_given_up);
        return communicator;
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): NCCL is loaded if there are communicators
    void abort(std::vector<std::unique_ptr<Communicator>> communicators) noexcept override {
        const ContextGuard guard(cuda_, context_);
        nccl().group_start();
        communicators.clear();
        nccl().group_end();
    }

private:
    template <class... Parameters>
    void call(std::string_view action, cudaError_t (*function)(Parameters...),
              std::type_identity_t<Parameters>... arguments) const {
        const ContextGuard guard(cuda_, context_);
        check(function(arguments...), action);
    }

    template <class... Parameters>
    void release(cudaError_t (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) const noexcept {
        const ContextGuard guard(cuda_, context_);
        if (function(arguments...) != cudaSuccess) cuda_.take_last_error();
    }

    template <class Handle>
    cudaError_t query(cudaError_t (*function)(Handle), Handle handle) const noexcept {
        const ContextGuard guard(cuda_, context_);
        const cudaError_t status = function(handle);
        if (status == cudaErrorNotReady && cuda_.last_error() == status) cuda_.take_last_error();
        return status;
    }

    const Cuda& cuda_ = cuda();
    int index_;
    CUcontext context_ = nullptr;
};

}  // namespace

bool are_devices_hidden() {
    const std::string_view visible = variable("CUDA_VISIBLE_DEVICES", "all");
    return visible.empty() || visible == "-1";
}

std::string why_unavailable() {
    if (are_devices_hidden()) return "CUDA_VISIBLE_DEVICES hides all GPUs";
    const std::string reason = try_driver();
    return reason.empty() ? reason : fmt::format("NVIDIA's driver is not installed ({})", reason);
}

int count_devices() {
    const SignalBlock block;
    int count = 0;
    check(cuda().device_count(&count), "find a GPU");
    return count;
}

int current_device() {
    int index = 0;
    check(cuda().get_device(&index), "find a GPU");
    return index;
}

std::optional<int> find_device_of(const void* memory, std::optional<int> preferred) {
    cudaPointerAttributes attributes{};
    check(cuda().pointer_attributes(&attributes, memory), "look up a device buffer");
    if (attributes.type == cudaMemoryTypeManaged) return preferred.value_or(attributes.device);
    return attributes.type == cudaMemoryTypeDevice ? std::optional(attributes.device) : std::nullopt;
}

Device& open_device(int index) {
    static std::mutex mutex;
    static auto& devices = *new std::map<int, CudaDevice>;  // a background task may outlast the program's statics
    const std::scoped_lock hold(mutex);
    return devices.try_emplace(index, index).first->second;
}

void prepare_environment(std::span<const std::string> interfaces) {
    std::vector<std::string_view> sockets;
    std::vector<std::string_view> ports;
    for (const std::string& name : interfaces) (name.find(':') == std::string::npos ? sockets : ports).push_back(name);
    const auto suggest = [](const char* name, const std::vector<std::string_view>& list) {
        if (!list.empty()) ::setenv(name, fmt::format("={}", fmt::join(list, ",")).c_str(), 0);  // "=": whole names
    };
    suggest("NCCL_SOCKET_IFNAME", sockets);
    suggest("NCCL_IB_HCA", ports);
    ::setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 0);
}

}  // namespace tutti::detail::gpu
