// All that tutti needs of an accelerator. `cuda/` implements it.
//
// Any thread may call these functions, and none changes the thread's current device. They throw `Error`, with a text
// that follows "rank 3 ". Those that are said to block are for a `BackgroundTask`.
#pragma once

#include <tutti/element.hpp>
#include <tutti/error.hpp>
#include <tutti/options.hpp>

#include <array>
#include <atomic>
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

template <class T>
using Owned = std::unique_ptr<T, std::function<void(T*)>>;

/// One call of the accelerator's collective library, with that library's meaning of `count` and of being in place.
struct Launch {
    enum class Verb : std::uint8_t { allreduce, reduce, reduce_scatter, broadcast, allgather, send, receive };

    Verb verb = Verb::broadcast;
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    std::size_t count = 0;
    int peer = 0;  ///< Or the root.
    ElementType type = ElementType::uint8;
    Op op = Op::sum;
    double factor = 1;  ///< Multiplies each input of a sum.
};

/// An error that a communicator has met on its own. Its cause often lies with another rank.
struct CommunicatorError : Error {
    using Error::Error;
};

/// Destroying it aborts it, which blocks.
class Communicator {
public:
    using Id = std::array<std::byte, 128>;

    virtual ~Communicator() = default;

    /// Starts to put `launches` on `stream`, as one kernel. Until `is_settled`, neither may be used again.
    virtual void launch(std::span<const Launch> launches, Stream* stream) = 0;

    /// Whether the last launch is on its stream. Throws `CommunicatorError`.
    virtual bool is_settled() = 0;
};

class Device {
public:
    virtual int index() const noexcept = 0;

    /// Equal for two ranks of one machine that the collective library would refuse for sharing a device. Empty if it
    /// refuses none.
    virtual std::string identity() = 0;

    /// For the calling thread, and for good.
    virtual void make_current() = 0;

    // Streams and events.
    virtual Owned<Stream> make_stream() = 0;
    virtual Owned<Event> make_event() = 0;
    virtual void record(Event* event, Stream* stream) = 0;
    virtual void wait(Stream* stream, Event* event) = 0;
    virtual bool has_happened(Event* event) = 0;

    /// Also if the device has failed, since nothing runs then.
    virtual bool is_idle(Stream* stream) noexcept = 0;

    /// It blocks.
    virtual void await_idle(Stream* stream) = 0;

    virtual bool is_captured(Stream* stream) = 0;

    /// Whether `stream` is another one in each thread.
    virtual bool is_per_thread(Stream* stream) const noexcept = 0;

    // Memory. Allocating and freeing block, unless they are done on a stream.
    virtual Owned<std::byte> allocate(std::size_t bytes) = 0;
    virtual Owned<std::byte> allocate_pinned(std::size_t bytes) = 0;
    virtual Owned<std::byte> allocate_on(Stream* stream, std::size_t bytes) = 0;

    /// It blocks if an end is pageable memory.
    virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) = 0;
    virtual void clear(std::byte* memory, std::size_t bytes, Stream* stream) = 0;

    // The collective library. All of these block.
    virtual std::string library_version() = 0;
    virtual Communicator::Id make_id() = 0;

    /// Returns early, with what is only fit to be destroyed, once `is_given_up`.
    virtual std::unique_ptr<Communicator> connect(const Communicator::Id& id, int size, int rank,
                                                  const std::atomic<bool>& is_given_up) = 0;

    /// Aborts them all at once. One by one, the first could wait for a kernel of the second.
    virtual void abort(std::vector<std::unique_ptr<Communicator>> communicators) noexcept = 0;

protected:
    ~Device() = default;
};

/// Whether the collective library can compute with `type`. Other types are only moved, as bytes.
bool has_library_type(ElementType type) noexcept;

/// Why this process has no device, as far as that shows without starting the driver. Empty if it may have one.
std::string why_unavailable();

/// Whether that is because the environment hides them all.
bool are_devices_hidden();

/// Loads and starts the driver.
int count_devices();

/// The index of the calling thread's.
int current_device();

/// The index of the device that has `memory`, or nothing if it is the host's. Memory that moves to where it is used
/// counts for `preferred`, if that is given.
std::optional<int> find_device_of(const void* memory, std::optional<int> preferred);

/// It lasts as long as the process. The first call for each index blocks, unless the program has used the device.
Device& open_device(int index);

/// Tells the collective library what it reads from the environment, but for what the user has told it already.
/// `interfaces` are network interfaces and RDMA ports.
void prepare_environment(std::span<const std::string> interfaces);

}  // namespace tutti::detail::gpu
