// A test's view of the double that stands in for CUDA and NCCL when its folder is in LD_LIBRARY_PATH.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace tutti::gpu_double {

/// The exit status of a process that broke a rule, after one line on stderr that starts with "gpu double: ".
constexpr int fault_status = 86;

/// Every byte of fresh memory and of a spoiled result. It makes a huge number in each floating type.
constexpr unsigned char junk = 0x7b;

/// How a kernel ends when its ranks disagree, or when a peer aborts the same operation. The seed decides `either`.
enum class Breakdown { either, hang, junk };

/// Calls that `Settings::stalled` can hold up, as a call of another thread can on hardware.
enum Stall : unsigned {
    queries = 1,  ///< Of events and streams.
    copies = 2,
    launches = 4,  ///< Of kernels, NCCL's too, and of graphs.
    setup = 8,     ///< Making contexts, streams and memory.
    endings = 16,  ///< An abort or a revoke stops its kernels, but does not return, as with a frozen neighbour.
};

/// Each starts from the environment variable GPU_DOUBLE_<NAME IN CAPITALS>. A switch is 0 or 1.
struct Settings {
    std::uint64_t seed = 1;
    double delay_scale = 1;  ///< At 1, work waits some 30 microseconds on average.
    int devices = 8;         ///< Before CUDA_VISIBLE_DEVICES. Both are read at the first call of CUDA.
    int nccl_version = 22809;
    int runtime_version = 13000;
    int driver_version = 13000;                        ///< 0 for no driver.
    std::size_t memory_limit = std::size_t{16} << 30;  ///< Bytes on each device.
    double copy_bandwidth = 0;                         ///< Bytes a second, or 0 for no limit.
    double kernel_bandwidth = 0;         ///< The same, over a kernel's larger buffer, from the last rank's arrival.
    bool tolerate_disagreement = false;  ///< Ranks that differ in arguments or order break down, and are no fault.
    Breakdown breakdown = Breakdown::either;
    /// The first launch with each peer, and of each collective below 4 KiB, below 1 MiB and above, waits for its
    /// partners. It blocks, or on a non-blocking communicator it stays in progress.
    bool connects_lazily = false;
    /// Streams of one priority share a hardware queue: all work waits behind the latest NCCL kernel of its priority.
    bool shares_queues = false;
    std::size_t communicator_bytes = std::size_t{16} << 20;  ///< What each takes of `memory_limit`.
    unsigned stalled = 0;  ///< A sum of `Stall` values. Those calls wait until it changes.
    bool hollow = false;   ///< Work completes at once, unchecked, and moves nothing. Switch it only while idle.
};

struct Counters {
    std::size_t device_allocations = 0;
    std::size_t pinned_allocations = 0;
    std::size_t live_device_bytes = 0;
    std::size_t peak_device_bytes = 0;
    std::size_t live_pinned_bytes = 0;
    std::size_t peak_pinned_bytes = 0;
    std::size_t pageable_async_copies = 0;
    std::size_t live_communicators = 0;
    std::size_t waiting_inits = 0;     ///< Those of the live communicators whose blocking init has not returned.
    std::size_t waiting_launches = 0;  ///< Blocked until a connection is made.
    std::size_t stalled_calls = 0;
    std::size_t live_registrations = 0;
    std::size_t live_executable_graphs = 0;
    std::size_t live_streams = 0;
    std::size_t live_events = 0;
    std::size_t inits = 0;
    std::size_t aborts = 0;
    std::size_t revokes = 0;
    std::size_t registrations = 0;
    std::size_t kernels = 0;             ///< NCCL's.
    std::size_t launch_threads = 0;      ///< NCCL makes one for each launch on a non-blocking communicator.
    std::size_t premultiplied_sums = 0;  ///< Operations with such an operator, which rules out NCCL's best algorithms.
};

struct BlockingCall {
    std::string_view kind;  ///< "init", "abort", "revoke", "destroy" or "free".
    pid_t thread = 0;       ///< As `gettid` gives it.
};

/// Finished work. The operations of a group have one each, with the same times.
struct Activity {
    /// An NCCL function's name, "copy to host", "copy to device", "copy on device", "copy on host", "memset" or
    /// "host function".
    std::string_view kind;
    std::size_t bytes = 0;
    std::uint64_t communicator = 0;  ///< Counts from 1 within the process. 0 for work that is not NCCL's.
    int communicator_size = 0;
    std::uint64_t stream = 0;
    int priority = 0;                               ///< Of the stream.
    std::chrono::steady_clock::time_point begin{};  ///< CLOCK_MONOTONIC.
    std::chrono::steady_clock::time_point end{};
};

/// Concerns this process alone. Any thread may call it. Errors are `ncclResult_t` and `cudaError_t` values.
class Control {
public:
    virtual Settings settings() = 0;
    virtual void configure(const Settings& settings) = 0;

    /// The `nth` kernel launched from now, counting from 1, gives its communicator the error and never completes.
    virtual void fail_kernel(int nth, int nccl_error = 6) = 0;

    /// The `nth` kernel ends well, as a sender's does once NCCL's proxy has the data. But nothing arrives, so its
    /// peers' kernels never end. The communicator has no error until `report_losses`.
    virtual void lose_kernel(int nth) = 0;
    virtual void report_losses(int nccl_error = 6) = 0;

    /// The `nth` init from now fails without meeting its peers, which go on waiting.
    virtual void fail_init(int nth, int nccl_error = 2) = 0;

    /// All work is dropped, and every call of the runtime returns the error. 0 ends that, but mends no communicator.
    virtual void fail_cuda(int cuda_error = 700) = 0;

    /// Queues a gate, which holds up the stream until it is opened.
    virtual int hold(CUstream_st* stream) = 0;
    virtual void open(int gate) = 0;

    virtual Counters counters() = 0;

    /// These two keep their latest 65536 entries.
    virtual std::vector<BlockingCall> blocking_calls() = 0;
    virtual std::vector<Activity> timeline() = 0;

    /// The number that the timeline gives the stream.
    virtual std::uint64_t stream_id(CUstream_st* stream) = 0;

    /// Empties both lists, zeroes the totals, and lowers the peaks to what is live.
    virtual void clear() = 0;

protected:
    ~Control() = default;
};

/// Null if the CUDA runtime is the real one, or missing.
inline Control* control() {
    static Control* const found = []() -> Control* {
        void* library = dlopen("libcudart.so.13", RTLD_NOW);
        void* entry = library != nullptr ? dlsym(library, "gpu_double_control") : nullptr;
        return entry != nullptr ? reinterpret_cast<Control* (*)()>(entry)() : nullptr;
    }();
    return found;
}

}  // namespace tutti::gpu_double
