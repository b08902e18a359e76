#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine/executor.hpp"
#include "collectives/operations/multi_step.hpp"
#include "device/communicators.hpp"
#include "device/device_context.hpp"

namespace tutti::detail::gpu {

/// An operation in which device buffers may take part. Its `Coroutine` begins in the call, so that it can launch before
/// its lane is free, and does all its waiting through the functions here.
class DeviceOperation final : public MultiStepOperation {
public:
    DeviceOperation(DeviceContext& context, Communicators& communicators, int lane) noexcept
        : context_(context), communicators_(communicators), lane_(lane), notifier_(context.engine()) {}
    DeviceOperation(const DeviceOperation&) = delete;
    ~DeviceOperation() override;

    // ---- For its making.

    /// Its work on the GPU will come after what `stream` holds now.
    void come_after(Stream* stream);
    void assign(Coroutine coroutine) noexcept { coroutine_ = std::move(coroutine); }

    // ---- For the set.

    Coroutine run(StepRunner& lane) override;
    void begin(const Envelope& envelope) override;
    void stop() noexcept override;
    bool holds_buffers() noexcept override;
    void list_peers(std::vector<int>& peers) const override;
    std::string_view other_wait() const noexcept override { return "work on a GPU, its own or a member's"; }

    // ---- For `cuda::hand_over`.

    bool is_launched() const noexcept { return done_ != nullptr; }

    /// Makes later work on `stream` wait for this operation's, once it `is_launched`.
    void precede(Stream* stream) { device().wait(stream, done_.get()); }

    /// Is called, if it is set, when `is_launched` becomes true. It does not throw.
    std::function<void()> on_launched;

    // ---- For its coroutine.

    DeviceContext& context() const noexcept { return context_; }
    Device& device() const { return context_.device(); }
    Communicators& communicators() const noexcept { return communicators_; }
    int lane() const noexcept { return lane_; }
    bool has_device_buffers() const noexcept { return !readiness_.empty(); }

    /// The lane's. It must have been reached.
    const Membership& membership() const noexcept { return runner_->membership(); }

    template <class Condition>
    Until<Condition> until(Condition condition) const noexcept {
        return {context_.engine(), condition};
    }

    Coroutine reach_lane();

    Coroutine run_on_lane(CollectiveArguments arguments);
    Coroutine run_on_lane(MultiStepOperation& steps);

    /// Runs `arguments` beside the lane. Collectives that run at once, or that its members take in different orders,
    /// have different subtags, from 1 to 15.
    Coroutine run_off_lane(const Membership& among, CollectiveArguments arguments, unsigned subtag);

    /// Reports an error of `coroutine` at once, and then never returns.
    Coroutine guarded(Coroutine coroutine);

    /// Returns when the callers' streams are through with the buffers, and the staging memory is allocated.
    Coroutine await_buffers();

    /// Returns when `stream`, which this device operation has to itself, is idle. `communicator` has kernels there, or
    /// is null.
    Coroutine await_stream(Stream* stream, LazyCommunicator* communicator);

    /// One end is pageable memory, and the other the device's.
    Coroutine download(std::byte* to, const std::byte* from, std::size_t bytes);
    Coroutine upload(std::byte* to, const std::byte* from, std::size_t bytes);

    /// These need a granted launch request. `launch` returns when the kernel is on `stream`.
    void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream);
    Coroutine launch(LazyCommunicator& communicator, std::span<const Launch> launches, Stream* stream);

    /// For an operation that is one kernel on the communicator's own stream. `await_kernel` comes after `launch_whole`.
    void follow_callers(LazyCommunicator& communicator);
    Coroutine launch_whole(LazyCommunicator& communicator, std::span<const Launch> launches);
    Coroutine await_kernel(LazyCommunicator& communicator);

    /// Tells the streams that wait for this device operation that all its work is on `communicator`'s, and releases
    /// its launch request.
    void publish_launch(LazyCommunicator& communicator);

    std::optional<LaunchRequest> launch_request;

private:
    class OffLaneCollective;

    struct Readiness {
        Stream* stream;
        Owned<Event> event;
    };

    void fail(std::exception_ptr error) noexcept;
    Coroutine supervise(Coroutine coroutine);
    bool has_ended(Event* event, LazyCommunicator* communicator) const;
    void touch(Stream* stream);
    void set_urgent(bool is_urgent) noexcept;

    DeviceContext& context_;
    Communicators& communicators_;
    int lane_;
    const Envelope* envelope_ = nullptr;
    StepRunner* runner_ = nullptr;  // once the lane is reached
    Notifier notifier_;
    bool is_urgent_ = false;

    std::vector<Readiness> readiness_;
    Owned<Event> done_;
    std::vector<Stream*> touched_;              // those that may still hold work on the buffers
    LazyCommunicator* communicator_ = nullptr;  // on which it has launched
    std::vector<const Executor*> beside_;

    // What the lane is to hear.
    bool is_done_ = false;
    std::exception_ptr error_;

    Coroutine coroutine_;
};

/// Some members of `whole`, by their ranks in it, as one of them sees them. They keep the order of `ranks`.
Membership subgroup(const Membership& whole, std::span<const int> ranks);

}  // namespace tutti::detail::gpu
