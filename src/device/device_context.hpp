#pragma once

#include <array>
#include <optional>
#include <vector>

#include "device/background_task.hpp"
#include "device/device.hpp"
#include "device/launch_order.hpp"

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

/// All the memory that staging ever takes. It is allocated before the first launch, since an allocation can wait for
/// a kernel that waits for another rank.
struct StagingMemory {
    explicit StagingMemory(Device& device);

    Owned<std::byte> pinned;
    Owned<std::byte> scratch;
    std::array<StagingArea, segments_in_flight> areas;  ///< For the operation whose launch request is granted.
    StagingArea bounce;  ///< For copies from and to pageable memory. It has no scratch, and is never kept while a peer
                         ///< is awaited.
};

/// The device of the rank that has `number` among those of its machine. It may block.
Device& device_for_rank(int number);

/// What a rank's operations share of its GPU.
class DeviceContext final : public Backend {
public:
    DeviceContext(Engine& engine, Setup setup) : engine_(engine), setup_(std::move(setup)), bounce_unlocked_(engine) {}
    DeviceContext(const DeviceContext&) = delete;
    ~DeviceContext() override;

    std::unique_ptr<SetBackend> open_set(const Membership& membership) override;

    Engine& engine() const noexcept { return engine_; }
    const Setup& setup() const noexcept { return setup_; }
    LaunchOrder& launch_order() noexcept { return launch_order_; }
    BackgroundTasks& tasks() noexcept { return tasks_; }

    /// Makes `device` this rank's. Throws `Error` if it has another.
    void adopt(Device& device);

    /// Throws `BadArgument` unless `memory` is on this rank's device, which the first call may decide.
    void check_memory(const void* memory);

    /// Throws unless this rank has a device. One that has only passed empty buffers takes the thread's current one.
    Device& device();

    Owned<Event> take_event();
    void give_back(Owned<Event> event);

    /// Begins to allocate the staging memory, if need be.
    bool has_staging_memory();
    StagingMemory& staging_memory() noexcept { return *staging_memory_; }

    /// `lock_bounce_buffer` returns when `user` has the bounce buffer to itself.
    Coroutine lock_bounce_buffer(const void* user);
    void unlock_bounce_buffer(const void* user) noexcept;

private:
    void require_no_obstacle() const;

    Engine& engine_;
    Setup setup_;
    LaunchOrder launch_order_;
    BackgroundTasks tasks_;
    Device* device_ = nullptr;
    std::vector<Owned<Event>> spare_events_;
    std::optional<BackgroundTask<std::unique_ptr<StagingMemory>>> allocation_;
    std::unique_ptr<StagingMemory> staging_memory_;
    const void* bounce_user_ = nullptr;
    Notifier bounce_unlocked_;
};

}  // namespace tutti::detail::gpu
