// All that the actors know of devices. The back end touches none before a call has a device buffer. The engine lock is
// held.
#pragma once

#include <tutti/detail/call.hpp>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>

#include "collectives/engine/engine.hpp"
#include "collectives/operations/multi_step.hpp"
#include "device/rank_device.hpp"

namespace tutti::detail::gpu {

/// One set's part of the back end.
class SetBackend {
public:
    /// A collective, as the set has taken it.
    struct Submission {
        const Call& call;
        DeviceCall* on_device;  ///< Null if this member has passed host buffers.
        const CollectiveArguments& arguments;
        int lane;
        bool waits_for_earlier;  ///< It shares a buffer with an unfinished collective of the set.
    };

    virtual ~SetBackend() = default;

    /// `steps` are what `prepare` made of the call. If some member's device may play a part, an operation of the back
    /// end replaces them. Throws `BadArgument` or `Error`.
    virtual void take_over(const Submission& submission, std::unique_ptr<MultiStepOperation>& steps) = 0;

    /// Moves the bytes of a message that is on a device at either end. `on_device` is null unless this end's are.
    /// `end` stays where it is, and has its outcome by the time that the operation is on a lane.
    virtual std::unique_ptr<MultiStepOperation> move_message(const MessageEnd& end, DeviceCall* on_device) = 0;

    /// The error of a communicator or its device, once it is time to report it. Ask on every tick.
    virtual std::exception_ptr error() noexcept = 0;

    /// Begins to abort the communicators of collectives, of messages, or both. That ends their kernels.
    virtual void abort(bool of_collectives, bool with_messages) noexcept = 0;

    /// A collective's place in the order in which this rank launches those of its priority.
    struct Position {
        std::uint64_t number;
        bool has_high_priority;
    };
    virtual std::optional<Position> position_of(const MultiStepOperation* steps) const noexcept = 0;
};

class Backend {
public:
    struct Setup {
        int machine = 0;  ///< Equal for ranks that are known to see the same devices.
        bool library_crosses_hosts = true;
        std::chrono::milliseconds closing_limit{};  ///< How long destruction may wait for background jobs.
    };

    static std::unique_ptr<Backend> make(Engine& engine, std::shared_ptr<RankDevice> device, Setup setup);
    virtual ~Backend() = default;

    virtual std::unique_ptr<SetBackend> open_set(const Membership& membership) = 0;
};

}  // namespace tutti::detail::gpu
