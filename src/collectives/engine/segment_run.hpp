#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine/engine.hpp"
#include "collectives/engine/phase_trace.hpp"
#include "collectives/engine/plan.hpp"

namespace tutti::detail {

class Executor;

/// Takes one segment through the steps of its plan, and then tells its executor, which may start or cancel it again.
class SegmentRun final : Resumable, TransferOwner {
public:
    /// All that a plan leaves open.
    struct Buffers {
        const void* input;
        const void* output;
        const Reduction& reduction;
    };

    SegmentRun(Engine& engine, Executor& executor, std::unique_ptr<PhaseTrace> phases) noexcept
        : engine_(engine), executor_(executor), phases_(std::move(phases)) {}
    SegmentRun(const SegmentRun&) = delete;
    ~SegmentRun() { cancel(); }

    /// Takes effect when the engine next resumes what is ready. The arguments stay where they are until the end.
    void start(const CollectiveArguments& arguments, const Envelope& envelope, const Plan& plan, std::size_t rail);

    void make_room_for(const Plan& plan) {
        if (transfers_.size() < plan.most_transfers || plan.scratch_bytes > 0) allocate_for(plan);
    }

    /// Follows `make_room_for`. Begins now, and performs the steps that end at once, up to the first that does not.
    /// Returns true if there was none, and tells the executor nothing. Otherwise `go_on` must follow.
    bool try_at_once(const Buffers& buffers, const Envelope& envelope, const Plan& plan, std::size_t rail);
    void go_on() noexcept;

    /// Lets go of the buffers and the scratch memory.
    void cancel() noexcept;

    /// Adds the world ranks with which a transfer is under way.
    void list_peers(std::vector<int>& peers) const;

    // The executor's notes on a collective that has no cached plan.
    std::size_t segment = 0;
    Plan segment_plan;

private:
    void resume() override;
    void on_finished(Transfer& transfer) noexcept override;
    void on_transfer_error(const TransferError& error) noexcept override;
    void store_whole(Transfer& receive, std::span<const std::byte> bytes) noexcept override;

    void begin(const Buffers& buffers, const Envelope& envelope, const Plan& plan, std::size_t rail);
    void allocate_for(const Plan& plan);
    bool perform_at_once(const PlanStep& planned);
    void perform_locally(const PlanStep& planned);
    void describe_receive(StepTransfer& receive, const PlanStep& planned) const noexcept;
    void perform(const PlanStep& planned);
    void perform_shared(const PlanStep& planned);
    void post(const PlanStep& planned);
    void post_scattered(const PlanStep& planned);
    void save_unsent(Transfer& send);

    Envelope envelope_of(const PlanStep& planned) const noexcept {
        return {envelope_->set, envelope_->digest + planned.digest, envelope_->sequence,
                envelope_->step | planned.step};
    }

    std::byte* address(PlanStep::Location location) const noexcept {
        return bases_[static_cast<std::size_t>(location.storage)] + location.offset;
    }

    Engine& engine_;
    Executor& executor_;
    std::unique_ptr<PhaseTrace> phases_;  // or null

    const Reduction* reduction_ = nullptr;
    const Envelope* envelope_ = nullptr;
    std::size_t rail_ = 0;
    std::array<std::byte*, 3> bases_{};  // by `Storage`
    BlockPool::Block scratch_;
    std::vector<BlockPool::Block> saved_sends_;

    const PlanStep* next_ = nullptr;
    const PlanStep* end_ = nullptr;
    std::vector<StepTransfer> transfers_;  // grows only between segments, so that none moves while it is posted
    StepTransfer* unused_ = nullptr;       // the first that this round has not posted
    int in_flight_ = 0;
    int reductions_in_flight_ = 0;
    std::optional<TransferError> transfer_error_;
};

}  // namespace tutti::detail
