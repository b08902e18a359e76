#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "device/cuda/communicator.hpp"
#include "device/cuda/library.hpp"
#include "device/cuda/platform.hpp"

namespace tutti::detail::gpu {

namespace {

cudaStream_t native(Stream* stream) noexcept { return reinterpret_cast<cudaStream_t>(stream); }
cudaGraphExec_t native(Graph* graph) noexcept { return reinterpret_cast<cudaGraphExec_t>(graph); }
cudaEvent_t native(Event* event) noexcept { return reinterpret_cast<cudaEvent_t>(event); }

// NOLINTNEXTLINE(modernize-avoid-c-arrays): its length is the file's
alignas(16) constexpr unsigned char kernels_image[] = {
#include "kernels_image.inc"
};

void check_driver(CUresult status, std::string_view action) {
    check(static_cast<cudaError_t>(status), action);  // the two have the same numbers
}

CUcontext primary_context(const Cuda& library, int index) {
    const SignalBlock block;  // for the driver's threads
    CUcontext before = nullptr;
    library.get_context(&before);
    check(library.set_device(index), fmt::format("use GPU {}", index));
    CUcontext context = nullptr;
    library.get_context(&context);
    library.set_context(before);
    return context;
}

/// What the driver knows of an address. All is zero for one that is not CUDA's.
struct Allocation {
    explicit Allocation(CUdeviceptr address) {
        std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                         CU_POINTER_ATTRIBUTE_MAPPED,           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                         CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                         CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
        std::array<void*, names.size()> values{&type,  &is_managed, &is_mapped, &device,
                                               &start, &bytes,      &context,   &pool};
        const CUresult status = cuda().pointer_attributes(names.size(), names.data(), values.data(), address);
        if (status != CUDA_ERROR_NOT_INITIALIZED) check_driver(status, "look up a device buffer");
    }

    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned is_mapped = 0;
    int device = 0;
    CUdeviceptr start = 0;
    std::size_t bytes = 0;
    CUcontext context = nullptr;
    CUmemoryPool pool = nullptr;
};

/// Throws unless `buffer`, which is not empty, lies in device memory.
Allocation allocation_holding(const View& buffer) {
    const auto first = reinterpret_cast<CUdeviceptr>(buffer.data);
    const Allocation found(first);
    if (found.is_managed == 0 && found.type != CU_MEMORYTYPE_DEVICE)
        throw Error(Errc::invalid_argument, "passed host memory as a device buffer");

    // Memory that the program maps itself has neither a context nor a pool. Its range is only reserved, and a buffer
    // may go on in the next range. A graph's own memory is not mapped at all before the graph runs.
    const bool is_one_piece = found.bytes > 0 && (found.context != nullptr || found.pool != nullptr);
    const auto reaches = [&](CUdeviceptr last) {
        return is_one_piece ? last < found.start + found.bytes
                            : found.is_mapped == 0 || Allocation(last).is_mapped != 0;
    };
    CUdeviceptr bytes = 0;
    const bool overflows = __builtin_mul_overflow(buffer.count, buffer.element_size, &bytes) || first + bytes < first;
    if (!overflows && (bytes == 0 || reaches(first + bytes - 1))) return found;
    const std::string limit =
        is_one_piece ? fmt::format("its allocation, which has {} bytes", found.bytes) : "its mapped memory";
    throw Error(Errc::invalid_argument,
                fmt::format("passed a span past the end of {}: {} elements of {} bytes from byte {}", limit,
                            buffer.count, buffer.element_size, first - found.start));
}

class CudaDevice final : public Device {
public:
    explicit CudaDevice(int index) : index_(index) {}

    int index() const noexcept { return index_; }
    std::string name() const override { return fmt::format("GPU {}", index_); }
    CollectiveLibrary* library() noexcept override { return &nccl_; }

    Owned<Stream> make_stream(Priority priority) override {
        int least = 0;
        int greatest = 0;  // the lower number
        call("make a CUDA stream", cuda_.priority_range, &least, &greatest);
        const std::array levels{least, std::min(greatest + 1, least), greatest};
        cudaStream_t stream = nullptr;
        call("make a CUDA stream", cuda_.stream_create, &stream, cudaStreamNonBlocking,
             levels[static_cast<std::size_t>(priority)]);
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
        const ContextGuard guard(cuda_, context_);
        const cudaError_t status = cuda_.event_query(native(event));
        if (status == cudaErrorNotReady && cuda_.last_error() == status) cuda_.take_last_error();
        if (status != cudaErrorNotReady) check(status, "go on, since its GPU has failed");
        return status == cudaSuccess;
    }

    void await_idle(Stream* stream) override { call("wait for a stream", cuda_.stream_synchronize, native(stream)); }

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

    void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) override {
        call("copy device memory", cuda_.memcpy_async, to, from, bytes, cudaMemcpyDefault, native(stream));
    }

    void clear(std::byte* memory, std::size_t bytes, Stream* stream) override {
        call("clear device memory", cuda_.memset_async, memory, 0, bytes, native(stream));
    }

    void run_kernel(const char* name, std::size_t threads, std::span<const Argument> arguments,
                    Stream* stream) override {
        constexpr unsigned block = 256;
        std::array<std::uint64_t, 16> words{};
        std::array<void*, words.size()> parameters{};
        for (std::size_t index = 0; const Argument& argument : arguments) {
            words.at(index) =
                argument.is_address ? reinterpret_cast<std::uintptr_t>(argument.address) : argument.number;
            index += argument.is_address ? 2 : 1;  // its offset is zero
        }
        std::ranges::transform(words, parameters.begin(), [](std::uint64_t& word) { return &word; });
        const ContextGuard guard(cuda_, context_);
        const auto blocks = static_cast<unsigned>((threads + block - 1) / block);
        check_driver(cuda_.launch_kernel(kernel_named(name), blocks, 1, 1, block, 1, 1, 0, native(stream),
                                         parameters.data(), nullptr),
                     "launch a kernel");
    }

    std::optional<Capture> capture_of(Stream* stream) override {
        const ContextGuard guard(cuda_, context_);
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        check(cuda_.stream_is_capturing(native(stream), &status), "use the buffer's stream");
        if (status == cudaStreamCaptureStatusNone) return std::nullopt;
        CUstreamCaptureStatus same{};
        cuuint64_t id = 0;
        CUgraph graph = nullptr;
        check_driver(cuda_.capture_info(native(stream), &same, &id, &graph, nullptr, nullptr),
                     "use the buffer's stream");
        return Capture{id, graph};
    }

    Owned<Graph> instantiate(void* captured) override {
        cudaGraphExec_t graph = nullptr;
        call("instantiate the graph", cuda_.graph_instantiate, &graph, static_cast<cudaGraph_t>(captured), 0);
        return {reinterpret_cast<Graph*>(graph), [this](Graph* made) { release(cuda_.graph_destroy, native(made)); }};
    }

    void launch(Graph* graph, Stream* stream) override {
        call("launch the graph", cuda_.graph_launch, native(graph), native(stream));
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

    CUfunction kernel_named(const char* name) {
        const std::scoped_lock hold(kernels_mutex_);
        if (module_ == nullptr) check_driver(cuda_.load_module(&module_, kernels_image), "load tutti's kernels");
        CUfunction& kernel = kernels_[name];
        if (kernel == nullptr) check_driver(cuda_.find_kernel(&kernel, module_, name), "load tutti's kernels");
        return kernel;
    }

    const Cuda& cuda_ = cuda();
    int index_;
    CUcontext context_ = primary_context(cuda_, index_);
    NcclLibrary nccl_{index_, context_};

    std::mutex kernels_mutex_;
    CUmodule module_ = nullptr;
    std::map<std::string, CUfunction, std::less<>> kernels_;
};

class CudaPlatform final : public CudaMachine {
public:
    std::string why_unavailable() override {
        if (are_devices_hidden()) return "CUDA_VISIBLE_DEVICES hides all GPUs";
        const std::string reason = try_driver();
        return reason.empty() ? reason : fmt::format("NVIDIA's driver is not installed ({})", reason);
    }

    Device& device_of(const View& buffer, Device* preferred) override {
        auto* const own = dynamic_cast<CudaDevice*>(preferred);
        int index = 0;
        if (buffer.count == 0) {
            if (own != nullptr) return *own;
            check(cuda().get_device(&index), "find a GPU");
        } else {
            const Allocation allocation = allocation_holding(buffer);
            if (own != nullptr && (allocation.is_managed != 0 || own->index() == allocation.device)) return *own;
            index = allocation.device;
        }
        return open_device(index);
    }

    int select(int number) override {
        const int count = count_devices();
        const int index = count == 1 ? 0 : number;  // a launcher may show each rank its own
        if (index >= count) {
            throw Error(Errc::invalid_argument,
                        fmt::format("would need GPU {0}, but sees only {1} GPUs; start at most {1} ranks on a host, or "
                                    "set TUTTI_GPU=0 for the others",
                                    number, count));
        }
        open_device(index);
        check(cuda().set_device(index), fmt::format("use GPU {}", index));
        return index;
    }

    bool is_per_thread(Stream* stream) const noexcept override { return native(stream) == cudaStreamPerThread; }

    bool are_devices_hidden() const override {
        const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
        return visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1");
    }

    int count_devices() override {
        const SignalBlock block;
        int count = 0;
        check(cuda().device_count(&count), "find a GPU");
        return count;
    }

    Device& open_device(int index) override {
        static std::mutex mutex;
        static auto& devices = *new std::map<int, CudaDevice>;  // a background task may outlast the program's statics
        const std::scoped_lock hold(mutex);
        return devices.try_emplace(index, index).first->second;
    }
};

}  // namespace

IndexedPlatform& cuda_platform() noexcept {
    static CudaPlatform platform;
    return platform;
}

}  // namespace tutti::detail::gpu
