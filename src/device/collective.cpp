// A collective in which devices may play a part. The members choose its route alike, by their placements:
//
//   all buffers on hosts                                     the host's algorithms
//   one library spans the set, and can do the call           one kernel of that library
//   otherwise                                                the pipeline
//
// If all members have devices, their signatures make them agree on host or device, and they exchange placements once.
// In a mixed set they do so for each long call.
#include <algorithm>

#include "collectives/operations/checks.hpp"
#include "device/confirmation.hpp"
#include "device/pipeline.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {

class DeviceCollective final : public DeviceOperation, InCallLaunch {
public:
    DeviceCollective(SetDevices& set, const Submission& submission, std::unique_ptr<MultiStepOperation> prepared)
        : DeviceOperation(set, submission.on_device, submission.lane),
          work_(submission.call, set.membership, submission.arguments, std::move(prepared)),
          queue_(set.lanes[submission.lane]),
          call_(submission.on_device),
          // The kernels of one lane run in order, but those of several do not.
          waits_for_lane_(submission.waits_for_earlier && set.lanes.size() > 1) {
        if (call_ == nullptr) return;
        is_one_kernel_ = queue_.queue && work_.suits(set.placements[set.membership.rank].types);
        if (!set.is_connected()) refuse_capture(call_, "the set is not connected; await connect(set) first");
        if (!is_one_kernel_) refuse_capture(call_, "the call has to go through the host");
        if (call_->graph) refuse_capture(call_, "the call launches a graph");
        graph_ = std::move(call_->graph);
        capture_ = call_->capture;
        captured_stream_ = call_->captured_stream;
        take_turn(set.priority());
    }

    void begin(const Envelope& envelope) override {
        envelope_ = &envelope;
        is_in_call_ = capture_ || (is_one_kernel_ && !waits_for_lane_ && turn->has_come());
        if (is_in_call_) {
            call_->in_call = this;
        } else {
            start_body();
        }
    }

    Coroutine run(StepRunner& runner) override {
        if (!has_body_ended()) co_await DeviceOperation::run(runner);
        if (!is_one_kernel_ || capture_ || last_kernel().number <= queue_.confirmed) co_return;
        co_await Deferral(context().engine);
        co_await await_kernel(last_kernel());
        co_await confirm_batch(set(), queue_, runner);
    }

    std::function<bool()> outside_wait() const override {
        const Launched* const kernel = whole_kernel();
        if (kernel == nullptr || kernel->queue == nullptr || kernel->queue->ended() >= kernel->number) return nullptr;
        return [queue = queue_.queue, number = kernel->number] { return queue->refresh() >= number; };
    }

private:
    // On the caller's thread.

    bool is_due() noexcept override {
        may_launch_ = !is_stopped_ && turn->has_come();
        return may_launch_ || is_stopped_;
    }

    void launch() noexcept override {
        if (!may_launch_) return;
        try {
            KernelQueue& queue = *queue_.queue;
            Kernel kernel = make_kernel(capture_ ? std::span<std::byte>() : queue.scratch());
            if (capture_) {
                if (kernel.scratch_bytes > 0) kernel = make_kernel(queue.allocate(kernel.scratch_bytes));
                queue.capture(kernel, captured_stream_);  // its graph may run beside any other kernel
                context().rank_device.note_captured(*capture_, envelope_->set, envelope_->sequence);
                is_launched_ = true;
            } else if (queue.is_warm(kernel)) {
                note_launched({&queue, queue.launch(kernel)});
                is_launched_ = true;
            }
        } catch (...) {
            launch_error_ = std::current_exception();
        }
    }

    void conclude() noexcept override {
        is_in_call_ = false;
        if (is_stopped_) return;
        if (launch_error_) return fail(launch_error_);
        try {
            if (is_launched_) on_launched();
            if (is_launched_ && !capture_ && !work_.has_splits) return end_body();
            start_body();
        } catch (...) {
            fail(std::current_exception());
        }
    }

    // On any thread, with the turn.

    Kernel make_kernel(std::span<std::byte> scratch) const {
        Kernel kernel = kernel_for(work_, set().membership, scratch);
        kernel.graph = graph_.get();
        kernel.after = readiness();
        return kernel;
    }

    // Under the engine lock.

    void on_launched() {
        if (!capture_) queue_.digests.push_back(envelope_->digest);
        publish();
    }

    Coroutine body() override {
        if (!is_one_kernel_) {
            co_await learn_placements();
            is_one_kernel_ = work_.is_plain_arithmetic && set().library_spans(placements(), work_.types);
        }
        if (!is_one_kernel_) co_return co_await run_through_host();
        if (!is_launched_) co_await launch_in_background();
        if (work_.has_splits) co_await compare_splits();
        if (capture_) co_await run_on_lane(barrier_arguments());
    }

    Coroutine launch_in_background() {
        co_await turn->acquire();
        co_await form_lane(*this, queue_);
        if (waits_for_lane_) co_await reach_lane();
        KernelQueue& queue = *queue_.queue;
        if (const std::size_t bytes = make_kernel({}).scratch_bytes; bytes > queue.scratch().size()) {
            const Coroutine growing = in_background([&queue, bytes] { queue.grow_scratch(bytes); });
            co_await growing;
        }
        const Coroutine launching = DeviceOperation::launch(queue, make_kernel(queue.scratch()));
        co_await launching;
        if (last_kernel().queue == nullptr) co_await std::suspend_always();  // it is stopped, so the set is failing
        on_launched();
        co_await serve_hand_overs();
    }

    Coroutine run_through_host() {
        co_await reach_lane();
        if (std::ranges::count(placements(), 1U, &MemberPlacement::is_on_device) == 0) {
            if (work_.is_group) co_return co_await run_on_lane(*work_.steps);
            co_return co_await run_on_lane(work_.parts.front().arguments);
        }
        if (work_.has_splits) co_await compare_splits();
        co_await run_in_segments(*this, work_, placements());
    }

    /// Each member learns what the others mean to send it, and the longest block of all.
    Coroutine compare_splits() {
        struct Sizes {
            std::size_t block;
            std::size_t longest;
        };
        const Membership& members = set().membership;
        CollectiveArguments& arguments = work_.parts.front().arguments;
        std::vector<Sizes> sizes;
        for (int rank = 0; rank < members.size(); ++rank)
            sizes.push_back({arguments.input.blocks.count(rank), arguments.count});
        const CollectiveArguments exchange =
            block_arguments(Collective::alltoall, {sizes.data(), sizes.data(), sizeof(Sizes)}, {.each = 1}, members);
        co_await run_on_lane(exchange);
        for (int rank = 0; rank < members.size(); ++rank) {
            arguments.count = std::max(arguments.count, sizes[rank].longest);
            if (sizes[rank].block == arguments.output.blocks.count(rank)) continue;
            throw Error(Errc::mismatch,
                        fmt::format("has counts that expect {} elements from rank {}, whose splits send {}",
                                    arguments.output.blocks.count(rank), members.members[rank], sizes[rank].block),
                        {members.members[rank]});
        }
    }

    Work work_;
    SetDevices::LaneQueue& queue_;
    DeviceCall* call_;  // until `begin`
    bool waits_for_lane_;
    bool is_one_kernel_ = false;  // is known to be
    bool may_launch_ = false;
    bool is_launched_ = false;
    std::shared_ptr<Graph> graph_;
    std::optional<Capture> capture_;
    Stream* captured_stream_ = nullptr;
    std::exception_ptr launch_error_;
};

}  // namespace

std::unique_ptr<DeviceOperation> collective_operation(SetDevices& set, const Submission& submission,
                                                      std::unique_ptr<MultiStepOperation> prepared) {
    return std::make_unique<DeviceCollective>(set, submission, std::move(prepared));
}

}  // namespace tutti::detail::gpu
