// A rank's device, and what any thread may do with it outside the engine lock.
#pragma once

#include <tutti/detail/call.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace tutti::detail::gpu {

/// Device data passes through the host in segments of at most this size, a few at a time.
inline constexpr std::size_t segment_bytes = 2 << 20;
inline constexpr std::size_t segments_in_flight = 4;

/// The memory and the stream for one segment at a time.
struct StagingArea {
    Owned<Stream> stream;
    std::byte* pinned = nullptr;
    std::byte* scratch = nullptr;  ///< On the device.
};

/// It belongs to the operation that has the turn among those of one priority.
struct StagingMemory {
    explicit StagingMemory(Device& device);

    Owned<std::byte> pinned;
    Owned<std::byte> scratch;
    std::array<StagingArea, segments_in_flight> areas;
};

class RankDevice;

/// The work that one of the program's streams held at the time of a call. Destroying it calls no device.
class Readiness {
public:
    Readiness(RankDevice& owner, Stream* stream);
    Readiness(Readiness&&) noexcept = default;
    ~Readiness();

    Stream* stream() const noexcept { return stream_; }
    Event* event() const noexcept { return event_.get(); }

private:
    RankDevice& owner_;
    Stream* stream_;
    Owned<Event> event_;
};

/// A graph that holds collectives of one set, ready to be launched.
struct CapturedGraph {
    std::shared_ptr<Graph> graph;  ///< Its last owner may hold the engine lock.
    std::uint64_t digest = 0;      ///< Of the calls' sequence numbers.
};

/// The part of a collective that its caller's thread does itself, right after the call has been submitted.
class InCallLaunch {
public:
    /// Under the engine lock. `launch` must wait for this.
    virtual bool is_due() noexcept = 0;

    /// Outside the engine lock.
    virtual void launch() noexcept = 0;

    /// Under the engine lock again.
    virtual void conclude() noexcept = 0;

protected:
    ~InCallLaunch() = default;
};

/// What the caller's thread has found out about a call with device buffers.
struct DeviceCall {
    std::exception_ptr refusal;
    std::vector<Readiness> readiness;
    std::optional<Capture> capture;
    Stream* captured_stream = nullptr;
    std::shared_ptr<Graph> graph;     ///< Of `Kind::launch_graph`.
    InCallLaunch* in_call = nullptr;  ///< Is set by the submission.
};

class RankDevice {
public:
    /// `obstacle` says why this rank may not pass device buffers. It is empty if it may.
    explicit RankDevice(std::string obstacle) noexcept : obstacle_(std::move(obstacle)) {}

    /// Checks the buffers of the member `rank`, and notes what their streams hold.
    DeviceCall inspect(const Call& call, int rank) noexcept;

    /// Throws unless `buffer` is on this rank's device, which the first buffer decides.
    Device& check(const View& buffer);

    /// Makes `device` this rank's. Throws `Error` if it has another.
    void adopt(Device& device);

    /// A buffer has been checked.
    Device& device() const noexcept { return *device_; }

    // Each is made at first use.
    StagingMemory& staging_memory(Priority priority);
    Stream* copy_stream();

    void note_captured(const Capture& capture, std::uint64_t set, std::uint64_t sequence);

    /// The digest of the calls that `graph` holds. Throws `Error` unless it has some, and all are of `set`.
    std::uint64_t digest_of(void* graph, std::uint64_t set);

    /// Frees what it has on the device. Without `is_unused` that is kept for good, since freeing would wait.
    void release(bool is_unused) noexcept;

private:
    friend Readiness;

    struct CapturedCalls {
        std::uint64_t capture = 0;
        std::uint64_t set = 0;
        std::uint64_t digest = 0;
        bool has_other_sets = false;
    };

    struct Resources {
        std::array<std::unique_ptr<StagingMemory>, 2> staging;  // by priority
        Owned<Stream> copy_stream;
    };

    void come_after(Stream* stream, DeviceCall& call);

    std::string obstacle_;
    std::atomic<Device*> device_ = nullptr;

    std::mutex lists_mutex_;  // is never held in a call of the device
    std::vector<Owned<Event>> spare_events_;
    std::size_t events_made_ = 0;
    std::map<void*, CapturedCalls> captured_;

    std::mutex resources_mutex_;
    std::unique_ptr<Resources> resources_ = std::make_unique<Resources>();
};

/// For a set whose members all have devices.
Residence residence_of(const Call& call, const DeviceCall& on_device) noexcept;

inline bool has_device_buffers(const Call& call) noexcept {
    if (call.input.on_device || call.output.on_device) return true;
    return call.more != nullptr && (std::ranges::any_of(call.more->inputs, &View::on_device) ||
                                    std::ranges::any_of(call.more->outputs, &View::on_device));
}

}  // namespace tutti::detail::gpu
