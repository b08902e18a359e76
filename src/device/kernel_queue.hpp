#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_set>
#include <vector>

#include "device/background_task.hpp"
#include "device/rank_device.hpp"

namespace tutti::detail::gpu {

/// What one operation puts on a stream.
struct Kernel {
    std::vector<Launch> launches{};  ///< Local ones may come before and after the library's, which are one group.
    Graph* graph = nullptr;
    std::span<const Readiness> after{};
    std::size_t scratch_bytes = 0;  ///< The launches are valid only if they were given so much scratch memory.
};

/// A communicator with its stream. It numbers its kernels from 1, and learns of their ends through a ring of events.
/// Only the holder of the turn may launch. Any thread may call the rest.
class KernelQueue : public std::enable_shared_from_this<KernelQueue> {
public:
    /// A device's queues are finite, and a launch that finds one full blocks.
    static constexpr std::size_t most_unfinished = 128;

    KernelQueue(Device& device, std::unique_ptr<Communicator> communicator, Priority priority, Jobs jobs);

    // ---- Outside the engine lock.

    /// Device memory that lasts as long as the queue.
    std::span<std::byte> allocate(std::size_t bytes);

    /// Device memory that each kernel has to itself while it runs. The first may be called under the engine lock.
    std::span<std::byte> scratch() const noexcept { return scratch_; }
    void grow_scratch(std::size_t bytes) { scratch_ = allocate(std::max(bytes, 2 * scratch_.size())); }

    /// Whether launching `kernel` would wait for neither memory, room nor the peers.
    bool is_warm(const Kernel& kernel) noexcept;

    /// For a kernel that may not be warm. The next like it will be. Returns false if the queue is stopped while full.
    bool await_room_for(const Kernel& kernel);

    /// Follows one of those two. Returns the kernel's number. An error stays with the queue, which then launches
    /// nothing more.
    std::uint64_t launch(const Kernel& kernel) noexcept;

    /// Puts `kernel` on a stream that is being captured.
    void capture(const Kernel& kernel, Stream* stream);

    /// Makes later work on `stream` wait for the kernel `number`.
    void precede(std::uint64_t number, Stream* stream);

    /// Asks the device, and returns `ended`.
    std::uint64_t refresh() noexcept;

    /// The result undoes it.
    Owned<void> register_memory(std::byte* memory, std::size_t bytes);

    // ---- Under the engine lock.

    /// How many kernels are known to have ended, well or not. After `watch(number)` it will reach `number`.
    std::uint64_t ended() const noexcept { return ended_; }
    void watch(std::uint64_t number);

    /// Asks the communicator, unless it is stopped.
    std::exception_ptr error() noexcept;

    /// Whether the kernels that have ended so far have done so well, as far as this rank can tell.
    bool is_healthy() noexcept { return !is_stopped_ && !error(); }

    /// Begins to end the communicator, and with it the kernels and a launch that waits.
    void stop() noexcept;

private:
    void enqueue(const Kernel& kernel, Stream* stream);
    void note_warm(const Kernel& kernel);
    bool has_room() noexcept;
    void watch_until_wanted() noexcept;
    void end_communicator() noexcept;
    void note_error(std::exception_ptr error) noexcept;
    Event* event_of(std::uint64_t number) const noexcept { return events_[number % most_unfinished].get(); }

    Device& device_;
    Jobs jobs_;
    Owned<Stream> stream_;
    std::vector<Owned<std::byte>> allocations_;  // freeing one would wait for the kernels
    std::span<std::byte> scratch_;
    std::unordered_set<std::uint64_t> launched_before_;  // digests of kernels

    std::mutex events_mutex_;
    std::array<Owned<Event>, most_unfinished> events_;
    std::atomic<std::uint64_t> launched_ = 0;
    std::atomic<std::uint64_t> ended_ = 0;

    std::mutex state_mutex_;  // is never held in a call of the device
    std::uint64_t wanted_ = 0;
    bool is_watched_ = false;
    std::exception_ptr error_;
    std::atomic<bool> has_error_ = false;
    std::atomic<bool> is_stopped_ = false;

    std::timed_mutex communicator_mutex_;
    std::unique_ptr<Communicator> communicator_;  // goes first: freeing memory would wait for its kernels
};

}  // namespace tutti::detail::gpu
