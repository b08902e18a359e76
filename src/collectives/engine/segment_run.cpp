#include "collectives/engine/segment_run.hpp"

#include "collectives/engine/executor.hpp"
#include "collectives/engine/shared_steps.hpp"

namespace tutti::detail {

void SegmentRun::start(const CollectiveArguments& arguments, const Envelope& envelope, const Plan& plan,
                       std::size_t rail) {
    make_room_for(plan);
    begin({arguments.input.data, arguments.output.data, arguments.reduction}, envelope, plan, rail);
    engine_.make_ready(*this);
}

bool SegmentRun::try_at_once(const Buffers& buffers, const Envelope& envelope, const Plan& plan, std::size_t rail) {
    begin(buffers, envelope, plan, rail);
    for (; next_ != end_; ++next_) {
        if (!perform_at_once(*next_)) return false;
    }
    if (plan.scratch_bytes > 0) scratch_ = {};
    return true;
}

void SegmentRun::go_on() noexcept {
    unused_ = transfers_.data();
    engine_.make_ready(*this);
}

void SegmentRun::begin(const Buffers& buffers, const Envelope& envelope, const Plan& plan, std::size_t rail) {
    const auto bytes = [](const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); };
    reduction_ = &buffers.reduction;
    envelope_ = &envelope;
    rail_ = rail;
    bases_ = {bytes(buffers.input), bytes(buffers.output), scratch_.data()};
    next_ = plan.steps.data();
    end_ = next_ + plan.steps.size();
}

[[gnu::noinline]] void SegmentRun::allocate_for(const Plan& plan) {
    if (transfers_.size() < plan.most_transfers) {
        transfers_.resize(plan.most_transfers);
        unused_ = transfers_.data();
    }
    if (plan.scratch_bytes > 0) scratch_ = engine_.pool().take(plan.scratch_bytes);
}

void SegmentRun::cancel() noexcept {
    if (in_flight_ > 0) {
        for (Transfer& transfer : std::span(transfers_.data(), unused_)) {
            engine_.rails().to(transfer.peer, rail_).cancel(transfer);
            transfer.scattered = {};
        }
    }
    engine_.withdraw(*this);
    if (phases_) phases_->end();
    in_flight_ = reductions_in_flight_ = 0;
    next_ = end_;
    transfer_error_.reset();
    scratch_ = {};
    saved_sends_.clear();
}

void SegmentRun::list_peers(std::vector<int>& peers) const {
    if (in_flight_ == 0) return;
    for (const Transfer& transfer : std::span<const StepTransfer>(transfers_.data(), unused_)) {
        if (transfer.owner != nullptr) peers.push_back(transfer.peer);
    }
}

[[gnu::flatten]] void SegmentRun::resume() {
    while (next_ != end_ && !transfer_error_) {
        const PlanStep& planned = *next_;
        if (planned.after == PlanStep::After::all) {
            if (in_flight_ > 0) return;
            unused_ = transfers_.data();
            if (phases_) [[unlikely]]
                phases_->begin_round({next_, end_});
        } else if (planned.after == PlanStep::After::reductions && reductions_in_flight_ > 0) {
            return;
        }
        ++next_;
        perform(planned);
    }
    if (transfer_error_) [[unlikely]] {
        const TransferError error = *std::exchange(transfer_error_, std::nullopt);
        return executor_.listener_.on_collective_error(error);
    }
    if (in_flight_ > 0) return;
    if (scratch_.data() != nullptr) scratch_ = {};
    saved_sends_.clear();
    if (phases_) [[unlikely]]
        phases_->end();
    executor_.on_segment_done(*this);
}

void SegmentRun::on_finished(Transfer& transfer) noexcept {
    transfer.owner = nullptr;
    const bool reductions_ended =
        static_cast<StepTransfer&>(transfer).reduction != nullptr && --reductions_in_flight_ == 0;
    if (--in_flight_ == 0 || reductions_ended) engine_.make_ready(*this);
}

void SegmentRun::on_transfer_error(const TransferError& error) noexcept {
    // The transfer stays counted as in flight, so the segment never passes for done.
    if (!transfer_error_) transfer_error_ = error;
    engine_.make_ready(*this);
}

void SegmentRun::perform(const PlanStep& planned) {
    if (planned.route == PlanStep::Route::message) return post(planned);
    if (planned.route == PlanStep::Route::scattered_message) return post_scattered(planned);
    perform_locally(planned);
}

bool SegmentRun::perform_at_once(const PlanStep& planned) {
    if (planned.route != PlanStep::Route::message) {
        perform_locally(planned);
        return true;
    }
    Matcher& matcher = engine_.rails().to(planned.peer, rail_);
    if (planned.action == Action::send)
        return matcher.send_at_once(planned.peer, envelope_of(planned), {address(planned.from), planned.size},
                                    planned.protocol);
    StepTransfer& receive = transfers_.front();
    describe_receive(receive, planned);
    return matcher.receive_at_once(planned.peer, envelope_of(planned), planned.size,
                                   [&](std::span<const std::byte> bytes) { receive.store(bytes); });
}

void SegmentRun::perform_locally(const PlanStep& planned) {
    if (planned.route == PlanStep::Route::shared) [[unlikely]]
        return perform_shared(planned);
    std::byte* const to = address(planned.to);
    const std::byte* const from = address(planned.from);
    const StepForms& forms = planned.forms;
    if (planned.action == Action::convert) return reduction_->convert({to, forms.to}, {from, forms.from}, planned.size);
    if (to == from) return;
    if (forms.streams) return stream_copy(to, from, planned.size);
    copy_bytes(to, from, planned.size);
}

void SegmentRun::describe_receive(StepTransfer& receive, const PlanStep& planned) const noexcept {
    receive.from = address(planned.from);
    receive.to = address(planned.to);
    receive.remaining = planned.size;
    receive.reduction = planned.action == Action::receive_reduce ? reduction_ : nullptr;
    receive.forms = planned.forms;
    receive.receive_action = planned.receive_action;
}

[[gnu::noinline]] void SegmentRun::perform_shared(const PlanStep& planned) {
    const Target to{address(planned.to), planned.forms.to, planned.forms.streams};
    const Operand from{address(planned.from), planned.forms.from};
    if (planned.action == Action::convert)
        return convert_shared(engine_.helpers(), *reduction_, to, from, planned.size);
    copy_shared(engine_.helpers(), to, {from.data, planned.size});
}

void SegmentRun::store_whole(Transfer& receive, std::span<const std::byte> bytes) noexcept {
    store_shared(engine_.helpers(), static_cast<StepTransfer&>(receive), bytes);
}

void SegmentRun::post(const PlanStep& planned) {
    StepTransfer& transfer = *unused_++;
    transfer.envelope = envelope_of(planned);
    transfer.peer = planned.peer;
    transfer.owner = this;
    Matcher& matcher = engine_.rails().to(planned.peer, rail_);
    bool has_finished = false;
    if (planned.action == Action::send) {
        transfer.from = address(planned.from);
        transfer.remaining = planned.size;
        transfer.reduction = nullptr;
        transfer.protocol = planned.protocol;
        has_finished = matcher.send(transfer);
    } else {
        describe_receive(transfer, planned);
        has_finished = matcher.receive(transfer);
    }
    if (has_finished) {
        transfer.owner = nullptr;
        return;
    }
    ++in_flight_;
    if (transfer.reduction != nullptr) ++reductions_in_flight_;
    if (planned.saves_unsent) save_unsent(transfer);
}

[[gnu::noinline]] void SegmentRun::post_scattered(const PlanStep& planned) {
    const Storage storage = planned.action == Action::receive ? planned.to.storage : planned.from.storage;
    unused_->scattered = {address({storage, 0}), planned.entries};
    unused_->buffer_action = planned.receive_action;
    PlanStep whole = planned;
    whole.receive_action = scatter_received;
    post(whole);
}

[[gnu::noinline]] void SegmentRun::save_unsent(Transfer& send) {
    const BlockPool::Block& copy = saved_sends_.emplace_back(engine_.pool().take(send.remaining));
    copy_bytes(copy.data(), send.from, send.remaining);
    send.from = copy.data();
}

}  // namespace tutti::detail
