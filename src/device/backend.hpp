// All that the actors know of devices. The back end touches no GPU before a call has a device buffer.
#pragma once

#include <tutti/detail/call.hpp>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "collectives/engine/engine.hpp"
#include "collectives/operations/multi_step.hpp"

namespace tutti::detail::gpu {

inline bool has_device_buffers(const Call& call) noexcept {
    if (call.input.on_device || call.output.on_device) return true;
    return call.more != nullptr && (std::ranges::any_of(call.more->inputs, &View::on_device) ||
                                    std::ranges::any_of(call.more->outputs, &View::on_device));
}

/// A collective's place in the order in which this rank launches kernels.
struct LaunchPosition {
    std::uint64_t number;
    bool is_claimed;  ///< It is known to need the GPU.
};

/// One set's part of the back end.
class SetBackend {
public:
    virtual ~SetBackend() = default;

    /// Is given what `prepare` made of a collective's `call`. If some member's GPU may play a part, it replaces `steps`
    /// by an operation of its own. Unless it `may_launch_early`, that touches no buffer before its turn on the lane.
    /// Throws `BadArgument` or `Error`.
    virtual void take_over(const Call& call, const CollectiveArguments& arguments,
                           std::unique_ptr<MultiStepOperation>& steps, int lane, bool may_launch_early) = 0;

    /// Moves the bytes of a message that is on a device at either end. `buffer` is this end's, if it is on a device.
    /// `end` stays where it is, and has its outcome by the time that the operation is on a lane.
    virtual std::unique_ptr<MultiStepOperation> move_message(const MessageEnd& end, const View& buffer) = 0;

    /// Begins to abort the communicators of collectives, of messages, or both. That ends their kernels.
    virtual void abort(bool of_collectives, bool of_messages) noexcept = 0;

    virtual std::optional<LaunchPosition> position_of(const MultiStepOperation* steps) const noexcept = 0;
};

class Backend {
public:
    struct Setup {
        std::string obstacle;  ///< Why this rank may not pass device buffers. Empty if it may.
        int machine = 0;       ///< Equal for ranks that are known to see the same devices.
        bool nccl_across_hosts = true;
        std::chrono::milliseconds closing_limit{};  ///< How long destruction may wait for background tasks.
    };

    static std::unique_ptr<Backend> make(Engine& engine, Setup setup);
    virtual ~Backend() = default;

    virtual std::unique_ptr<SetBackend> open_set(const Membership& membership) = 0;
};

}  // namespace tutti::detail::gpu
