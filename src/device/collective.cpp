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
    DeviceCollective(SetDevices& set, const Submission& submission, std::unique_ptr<MultiStepOperation> prepared,
                     bool exchanges_placements)
        : DeviceOperation(set, submission.on_device, submission.lane),
          work_(submission.call, set.membership, submission.arguments, std::move(prepared)),
          queue_(set.lanes[submission.lane]),
          call_(submission.on_device),
          exchanges_placements_(exchanges_placements),
          // The kernels of one lane run in order, but those of several do not.
          waits_for_lane_(submission.waits_for_earlier && set.lanes.size() > 1) {
        if (call_ == nullptr) return;
        is_one_kernel_ = queue_.queue && work_.suits(set.placements[set.membership.rank].types);
        if (!set.is_connected && !set.are_lanes_formed())
            refuse_capture(call_, "the set is not connected; await connect(set) first");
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
            if (!capture_ && !queue.has_scratch(scratch_bytes(work_, set().membership))) return;
            const Kernel kernel = make_kernel();
            if (capture_) {
                queue.capture(kernel, captured_stream_);
                context().rank_device.note_captured(*capture_, envelope_->set, envelope_->sequence);
            } else if (queue.is_warm(kernel)) {
                note_launched({&queue, queue.launch(kernel)});
            } else {
                return;
            }
            is_launched_ = true;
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

    Kernel make_kernel() {
        const Membership& members = set().membership;
        const std::size_t bytes = scratch_bytes(work_, members);
        std::byte* const scratch = capture_ ? queue_.queue->scratch_for_graph(bytes) : queue_.queue->scratch(bytes);
        Kernel kernel{whole_launches(work_, members, scratch), graph_.get()};
        for (const Readiness& one : readiness()) kernel.after.push_back(one.event());
        return kernel;
    }

    // Under the engine lock.

    void on_launched() {
        if (!capture_) queue_.digests.push_back(envelope_->digest);
        publish();
    }

    Coroutine body() override {
        if (!is_one_kernel_) co_await choose_route();
        if (!is_one_kernel_) co_return co_await run_through_host();
        if (!is_launched_) co_await launch_in_background();
        if (work_.has_splits) co_await compare_splits();
        if (capture_) co_await run_on_lane(barrier_arguments());
    }

    Coroutine choose_route() {
        const bool is_mixed = set().membership.is_mixed();
        if (exchanges_placements_) co_await exchange_placements(*this, placements_);
        if (exchanges_placements_ && !is_mixed) set().placements = placements_;
        if (turn) co_await turn->acquire();
        is_one_kernel_ = !is_mixed && work_.is_plain_arithmetic && set().library_spans(placements(), work_.types);
    }

    std::span<const MemberPlacement> placements() const noexcept {
        return exchanges_placements_ ? placements_ : set().placements;
    }

    Coroutine launch_in_background() {
        co_await turn->acquire();
        co_await form_lane(*this, queue_);
        if (waits_for_lane_) co_await reach_lane();
        co_await in_background([this](const auto& /*dropped*/) {
            KernelQueue& queue = *queue_.queue;
            const std::uint64_t number = queue.launch(make_kernel());
            is_launched_ = number > 0;
            if (is_launched_) note_launched({&queue, number});
        });
        if (!is_launched_) co_await std::suspend_always();  // the communicator is stopped, so the set is failing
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
    bool exchanges_placements_;
    bool waits_for_lane_;
    bool is_one_kernel_ = false;  // is known to be
    bool may_launch_ = false;
    bool is_launched_ = false;
    std::vector<MemberPlacement> placements_;
    std::shared_ptr<Graph> graph_;
    std::optional<Capture> capture_;
    Stream* captured_stream_ = nullptr;
    std::exception_ptr launch_error_;
};

}  // namespace

std::unique_ptr<DeviceOperation> collective_operation(SetDevices& set, const Submission& submission,
                                                      std::unique_ptr<MultiStepOperation> prepared,
                                                      bool exchanges_placements) {
    return std::make_unique<DeviceCollective>(set, submission, std::move(prepared), exchanges_placements);
}

}  // namespace tutti::detail::gpu
