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

/// Where one segment at a time passes.
struct Bay {
    Owned<Stream> stream;
    std::byte* pinned = nullptr;
    std::byte* scratch = nullptr;  ///< On the device.
};

/// All the memory that staging ever takes. It is allocated before the first launch, since an allocation can wait for
/// a kernel that waits for another rank.
struct Equipment {
    explicit Equipment(Device& device);

    Owned<std::byte> pinned;
    Owned<std::byte> scratch;
    std::array<Bay, segments_in_flight> bays;  ///< For the holder of the turn.
    Bay ferry;  ///< For copies from and to pageable memory. It has no scratch, and is never kept while a peer is
                ///< awaited.
};

/// The device of the rank that is at `seat` among those of its machine. It may block.
Device& device_for_seat(int seat);

/// What a rank's operations share of its GPU.
class DeviceContext final : public Backend {
public:
    DeviceContext(Engine& engine, Setup setup) noexcept
        : engine_(engine), setup_(std::move(setup)), ferry_bell_(engine) {}
    DeviceContext(const DeviceContext&) = delete;
    ~DeviceContext() override;

    std::unique_ptr<SetBackend> open_set(const Membership& membership) override;

    Engine& engine() const noexcept { return engine_; }
    const Setup& setup() const noexcept { return setup_; }
    Turns& turns() noexcept { return turns_; }
    Chores& chores() noexcept { return chores_; }

    /// Makes `device` this rank's. Throws `Error` if it has another.
    void adopt(Device& device);

    /// Throws `BadArgument` unless `memory` is on this rank's device, which the first call may decide.
    void check_memory(const void* memory);

    /// Throws unless this rank has a device. One that has only passed empty buffers takes the thread's current one.
    Device& device();

    Owned<Event> take_event();
    void give_back(Owned<Event> event);

    /// Begins to make the equipment, if need be.
    bool is_equipped();
    Equipment& equipment() noexcept { return *equipment_; }

    /// `board` returns when `passenger` has the ferry to itself.
    Coroutine board(const void* passenger);
    void alight(const void* passenger) noexcept;

private:
    void require_no_obstacle() const;

    Engine& engine_;
    Setup setup_;
    Turns turns_;
    Chores chores_;
    Device* device_ = nullptr;
    std::vector<Owned<Event>> spare_events_;
    std::optional<Chore<std::unique_ptr<Equipment>>> equipping_;
    std::unique_ptr<Equipment> equipment_;
    const void* passenger_ = nullptr;
    Bell ferry_bell_;
};

}  // namespace tutti::detail::gpu
