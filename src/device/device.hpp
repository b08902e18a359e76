// All that tutti needs of an accelerator. Each folder here implements it for one platform.
//
// Any thread may call these functions, and none changes the thread's current device. They throw `Error`, with a text
// that follows "rank 3 ". Any of them may stall behind another thread's call, so none is called under the engine lock
// unless it says so.
//
// A place in device memory is an address, which the host never touches. A platform whose memory has handles gets an
// address for each handle and offset from `HandleTable`.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/element.hpp>
#include <tutti/error.hpp>
#include <tutti/options.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tutti::detail::gpu {

struct Stream;
struct Event;
struct Graph;

template <class T>
using Owned = std::unique_ptr<T, std::function<void(T*)>>;

/// Work on streams of one priority may have to run in the order in which it was queued.
enum class Priority : std::uint8_t { normal, high, highest };

/// One piece of work for a stream. The collective library's verbs have its meaning of `count` and of being in place.
struct Launch {
    enum class Verb : std::uint8_t {
        allreduce,
        reduce,
        reduce_scatter,
        broadcast,
        allgather,
        send,
        receive,
        copy,  ///< This one and the next are the device's own.
        scale,
    };

    bool is_local() const noexcept { return verb >= Verb::copy; }

    Verb verb = Verb::broadcast;
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    std::size_t count = 0;
    int peer = 0;  ///< Or the root.
    ElementType type = ElementType::uint8;
    Op op = Op::sum;
    double factor = 1;  ///< Multiplies each input. The library is never given one.
};

/// An error that a communicator has met on its own. Its cause often lies with another rank.
struct CommunicatorError : Error {
    using Error::Error;
};

/// One thread at a time may use it, but for `check` and `interrupt`. Destroying it ends its kernels, and blocks.
class Communicator {
public:
    virtual ~Communicator() = default;

    /// Puts `launches` on `stream`, as one kernel. It may wait for the peers if none like it came before.
    virtual void launch(std::span<const Launch> launches, Stream* stream) = 0;

    /// Throws `CommunicatorError` if it has failed. It may be called under the engine lock.
    virtual void check() = 0;

    /// Makes another thread's `launch` return. Afterwards it is only fit to be destroyed. It blocks.
    virtual void interrupt() noexcept = 0;

    /// Lets the library move the bytes in place. The result, which may be null, is for `forget_memory`.
    virtual void* register_memory(std::byte* memory, std::size_t bytes) = 0;
    virtual void forget_memory(void* registration) noexcept = 0;
};

/// A vendor's collectives, for one device.
class CollectiveLibrary {
public:
    /// These three may be called under the engine lock. Types that it lacks are only moved, as bytes.
    virtual std::string_view name() const noexcept = 0;
    virtual bool has_type(ElementType type) const noexcept = 0;

    /// Whether kernels of different communicators may be launched at once, and in any order.
    virtual bool allows_concurrent_launches() const noexcept = 0;

    virtual std::string version() = 0;

    /// Equal for two ranks of one machine that it would refuse for sharing a device. Empty if it refuses none.
    virtual std::string device_identity() = 0;

    /// Bytes, of any number.
    virtual std::string make_id() = 0;

    /// Waits for the other members, and cannot be given up.
    virtual std::unique_ptr<Communicator> connect(const std::string& id, int size, int rank) = 0;

protected:
    ~CollectiveLibrary() = default;
};

/// The recording of a stream's work into a graph.
struct Capture {
    std::uint64_t id = 0;  ///< No other has it.
    void* graph = nullptr;
};

class Device {
public:
    /// "GPU 3". This and the next may be called under the engine lock.
    virtual std::string name() const = 0;

    /// Null if it has none. Its collectives then go through the host's memory.
    virtual CollectiveLibrary* library() noexcept { return nullptr; }

    // Streams and events. An event that was never recorded has happened.
    virtual Owned<Stream> make_stream(Priority priority) = 0;
    virtual Owned<Event> make_event() = 0;
    virtual void record(Event* event, Stream* stream) = 0;
    virtual void wait(Stream* stream, Event* event) = 0;
    virtual bool has_happened(Event* event) = 0;
    virtual void await_idle(Stream* stream) = 0;

    // Memory. An end of a copy may be the host's, which must stay as it is until the stream is through.
    virtual Owned<std::byte> allocate(std::size_t bytes) = 0;
    virtual Owned<std::byte> allocate_pinned(std::size_t bytes) = 0;
    virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) = 0;
    virtual void clear(std::byte* memory, std::size_t bytes, Stream* stream) = 0;

    /// Queues a function of kernels.h on `threads` threads. Each argument is an address or a 64-bit number.
    struct Argument {
        const std::byte* address = nullptr;
        std::uint64_t number = 0;
        bool is_address = false;
    };
    virtual void run_kernel(const char* name, std::size_t threads, std::span<const Argument> arguments,
                            Stream* stream) = 0;

    // Graphs. Only a device that reports captures is asked for the other two.
    virtual std::optional<Capture> capture_of(Stream* /*stream*/) { return std::nullopt; }
    virtual Owned<Graph> instantiate(void* /*captured*/) { return nullptr; }
    virtual void launch(Graph* /*graph*/, Stream* /*stream*/) {}

protected:
    ~Device() = default;
};

class Platform {
public:
    /// Why this process has no device, as far as that shows without starting a driver. Empty if it may have one.
    virtual std::string why_unavailable() = 0;

    /// The device of `buffer`, which lasts as long as the process. An empty buffer, or memory that moves to where it
    /// is used, counts for `preferred` if that is one of this platform's. Throws `Errc::invalid_argument` unless the
    /// buffer and its stream can be used: "passed host memory as a device buffer".
    virtual Device& device_of(const View& buffer, Device* preferred) = 0;

    /// Makes the device of the rank that has `number` among those of its machine the calling thread's current one, and
    /// returns its index.
    virtual int select(int /*number*/) { throw Error(Errc::invalid_argument, "has no choice of device"); }

    /// Whether `stream` is another one in each thread. It may be called under the engine lock.
    virtual bool is_per_thread(Stream* /*stream*/) const noexcept { return false; }

protected:
    ~Platform() = default;
};

/// By `View::platform`.
Platform& platform_at(std::uint8_t index) noexcept;

inline constexpr std::uint8_t platform_count = 2;

/// The platform of the callers that have no header to name one: the C API, `tutti bench` and `tutti doctor`.
inline constexpr std::uint8_t default_platform_number = 0;

inline Stream* stream_of(const View& buffer) noexcept { return static_cast<Stream*>(buffer.stream); }
inline std::byte* address_of(const View& buffer) noexcept {
    return static_cast<std::byte*>(const_cast<void*>(buffer.data));
}

}  // namespace tutti::detail::gpu
