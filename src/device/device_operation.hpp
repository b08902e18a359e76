#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine/executor.hpp"
#include "collectives/operations/multi_step.hpp"
#include "device/set_devices.hpp"

namespace tutti::detail::gpu {

/// An operation in which device buffers may take part. Its `body` begins in the call, so that it can launch before its
/// lane is free, and does all its waiting through the functions here.
///
/// It outlives its background tasks, but the frames of its coroutines do not: a task may refer only to the operation.
class DeviceOperation : public MultiStepOperation {
public:
    /// A kernel that has been launched. `queue` is null before that, and for one that was captured into a graph.
    struct Launched {
        KernelQueue* queue = nullptr;
        std::uint64_t number = 0;
    };

    /// What may touch the buffers.
    struct Activity {
        std::optional<Jobs> tasks;
        Launched last;
    };

    DeviceOperation(const DeviceOperation&) = delete;
    ~DeviceOperation() override { set_urgent(false); }

    // ---- For the set.

    Coroutine run(StepRunner& lane) override;
    void begin(const Envelope& envelope) override;
    void stop() noexcept override;
    bool holds_buffers() noexcept override;
    void list_peers(std::vector<int>& peers) const override;
    std::string_view other_wait() const noexcept override { return "work on a GPU, its own or a member's"; }

    // ---- For `hand_over`.

    /// Null until all its work is on a stream, which never happens if it goes through the host.
    const Launched* whole_kernel() const noexcept { return is_published_ ? &activity_->last : nullptr; }

    /// Once there is a `whole_kernel`, makes `stream` wait for it and calls `then`, which does not throw.
    void hand_over_later(Stream* stream, std::function<void()> then) {
        hand_overs_.emplace_back(stream, std::move(then));
    }

    // ---- For its coroutines.

    SetDevices& set() const noexcept { return set_; }
    DeviceContext& context() const noexcept { return set_.context; }
    Device& device() const noexcept { return context().rank_device.device(); }
    bool has_device_buffers() const noexcept { return has_device_buffers_; }
    std::span<const Readiness> readiness() const noexcept { return readiness_; }

    /// The lane's. It must have been reached.
    const Membership& membership() const noexcept { return runner_->membership(); }

    template <class Condition>
    Until<Condition> until(Condition condition) const noexcept {
        return {context().engine, condition};
    }

    Coroutine reach_lane();
    Coroutine run_on_lane(CollectiveArguments arguments);
    Coroutine run_on_lane(MultiStepOperation& steps);

    /// Runs `arguments` beside the lane. Collectives that run at once, or that its members take in different orders,
    /// have different subtags, from 1 to 15.
    Coroutine run_off_lane(const Membership& among, CollectiveArguments arguments, unsigned subtag);

    /// Must be the body's first wait. Returns when the `placements` are known, and it has the turn if it took one.
    Coroutine learn_placements();
    std::vector<MemberPlacement>& placements() noexcept {
        return set_.membership.is_mixed() ? placements_ : set_.placements;
    }

    /// Reports an error of `coroutine` at once, and then never returns.
    Coroutine guarded(Coroutine coroutine);

    /// Runs `work` on a thread of the pool.
    Coroutine in_background(std::function<void()> work);

    /// Returns when the callers' streams are through with the buffers. There is no `readiness` afterwards.
    Coroutine await_buffers();

    /// Needs the turn. Returns when there is `staging`.
    Coroutine allocate_staging();
    StagingMemory& staging() const noexcept { return *staging_; }

    /// Each returns when the bytes have moved. Without a `stream` they take the rank's stream for copies.
    Coroutine copy(std::vector<Launch> copies, Stream* stream = nullptr);
    Coroutine copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream = nullptr);

    /// Needs the turn. Returns when the kernel is on the queue's stream, and is the `last_kernel`.
    Coroutine launch(KernelQueue& queue, Kernel kernel);
    Launched last_kernel() const noexcept { return activity_->last; }

    /// Returns when `kernel` has ended well. Otherwise it never does, and the set fails.
    Coroutine await_kernel(Launched kernel);

    /// Says that the `last_kernel` is all its work, and releases the turn. `serve_hand_overs` must follow.
    void publish() noexcept;
    Coroutine serve_hand_overs();

    /// For operations whose buffers one kernel uses. `shared` lasts as long as each of them.
    void share_activity(Activity& shared) noexcept { activity_ = &shared; }

    std::optional<Turn> turn;

protected:
    DeviceOperation(SetDevices& set, DeviceCall* on_device, int lane);

    virtual Coroutine body() = 0;

    /// For a call that cannot be captured into a graph. `what` follows "but".
    static void refuse_capture(const DeviceCall* on_device, std::string_view what);

    void take_turn(Priority priority) noexcept { turn.emplace(context().launch_order(priority), context().engine); }
    void start_body();
    void end_body() noexcept;
    bool has_body_ended() const noexcept { return is_done_; }
    void fail(std::exception_ptr error) noexcept;
    void note_launched(Launched kernel) noexcept { activity_->last = kernel; }
    StepRunner& lane() const noexcept { return *runner_; }

    const Envelope* envelope_ = nullptr;
    bool is_in_call_ = false;  ///< Its caller's thread is at work on it.
    bool is_stopped_ = false;

private:
    class OffLaneCollective;

    Coroutine supervise();
    void set_urgent(bool is_urgent) noexcept;

    SetDevices& set_;
    int lane_;
    bool has_device_buffers_;
    StepRunner* runner_ = nullptr;  // once the lane is reached
    Notifier notifier_;
    bool is_urgent_ = false;

    std::vector<Readiness> readiness_;
    std::vector<MemberPlacement> placements_;  // in a mixed set
    Activity own_activity_;
    Activity* activity_ = &own_activity_;
    StagingMemory* staging_ = nullptr;
    bool is_published_ = false;
    std::vector<std::pair<Stream*, std::function<void()>>> hand_overs_;
    std::vector<const Executor*> beside_;

    // What the lane is to hear.
    bool is_done_ = false;
    std::exception_ptr error_;

    Coroutine coroutine_;
};

/// A library may notice that a peer has died or given up before the coordinator says which one, and why.
std::chrono::milliseconds delay_before_reporting(const std::exception_ptr& error) noexcept;

/// Some members of `whole`, by their ranks in it, as one of them sees them. They keep the order of `ranks`.
Membership subgroup(const Membership& whole, std::span<const int> ranks);

}  // namespace tutti::detail::gpu
