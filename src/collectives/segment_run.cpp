#include "collectives/segment_run.hpp"

#include <cstring>

namespace tutti::detail {

void SegmentRun::start(std::size_t segment) {
    const Pass& pass = *plan_.pass;
    const std::size_t begin = segment * plan_.segment_length;
    if (pass.in_blocks) {
        const std::size_t slice = plan_.segment_count > 1 ? plan_.segment_length : 0;
        in_ = {pass.input.blocks, begin, slice};
        out_ = {pass.output.blocks, begin, slice};
    } else {
        const std::size_t count = std::min(plan_.segment_length, pass.count - begin);
        in_ = {Blocks::even(count, plan_.schedule->chunk_count), begin};
    }
    segment_ = segment;
    next_round_ = 0;
    engine_.make_ready(*this);
}

void SegmentRun::cancel() noexcept {
    if (in_flight_ > 0) {
        for (Transfer& transfer : std::span(transfers_).first(posted_)) engine_.exchange().cancel(transfer);
    }
    engine_.withdraw(*this);
    in_flight_ = folds_in_flight_ = 0;
    unfolded_ = {};
    snag_.reset();
    scratch_ = {};
}

void SegmentRun::list_peers(std::vector<int>& peers) const {
    if (in_flight_ == 0) return;
    for (const Transfer& transfer : std::span(transfers_).first(posted_)) {
        if (transfer.owner != nullptr) peers.push_back(transfer.peer);
    }
}

void SegmentRun::resume() {
    if (next_round_ == 0 && !plan_.schedule->planes.empty()) lay_out_scratch();
    while (!snag_) {
        for (; folds_in_flight_ == 0 && !unfolded_.empty(); unfolded_ = unfolded_.subspan(1)) {
            if (is_fold(unfolded_.front().action)) perform(unfolded_.front());
        }
        if (in_flight_ > 0) return;
        if (next_round_ == plan_.schedule->round_count()) {
            if (scratch_.data() != nullptr) scratch_ = {};
            return listener_.on_segment_done(*this);
        }
        begin_round();
    }
    const Snag snag = *snag_;
    snag_.reset();
    listener_.on_segment_snag(snag);
}

void SegmentRun::on_finished(const Transfer& transfer) noexcept {
    transfers_[&transfer - transfers_.data()].owner = nullptr;
    const bool fold_ended = transfer.fold.reduction != nullptr && --folds_in_flight_ == 0;
    if (--in_flight_ == 0 || fold_ended) engine_.make_ready(*this);
}

void SegmentRun::on_snag(const Snag& snag) noexcept {
    // The transfer stays counted as in flight, so the segment never passes for done.
    if (!snag_) snag_ = snag;
    engine_.make_ready(*this);
}

void SegmentRun::lay_out_scratch() {
    plane_offsets_.clear();
    std::size_t bytes = 0;
    for (const Plane& plane : plan_.schedule->planes) {
        plane_offsets_.push_back(bytes);
        const std::size_t count = in_.packed_offset(plane.chunks.end()) - in_.packed_offset(plane.chunks.first);
        bytes += (count * value_size(plane.form) + 63) & ~std::size_t{63};
    }
    scratch_ = engine_.pool().take(bytes);
}

void SegmentRun::begin_round() {
    unfolded_ = plan_.schedule->round(next_round_++);
    std::size_t most_transfers = unfolded_.size();
    if (in_.slice != 0) {
        for (const Step& step : unfolded_) most_transfers += static_cast<std::size_t>(step.chunks.count) - 1;
    }
    if (transfers_.size() < most_transfers) transfers_.resize(most_transfers);
    posted_ = 0;
    // Sends come first, since others wait for them.
    for (const Step& step : unfolded_) {
        if (step.action == Action::send) perform(step);
    }
    for (const Step& step : unfolded_) {
        if (step.action == Action::receive || step.action == Action::copy) perform(step);
    }
}

void SegmentRun::perform(const Step& step) {
    if (in_.slice == 0) return perform(step, step.chunks);
    for (int chunk = step.chunks.first; chunk < step.chunks.end(); ++chunk) perform(step, {chunk, 1});
}

void SegmentRun::perform(const Step& step, Chunks chunks) {
    const Pass& pass = *plan_.pass;
    const Extent in = in_.extent(chunks);
    const Extent out = has_two_layouts() ? out_.extent(chunks) : in;
    const bool is_send = step.action == Action::send;
    const std::size_t count = (is_send ? step.from : step.to).storage == Storage::output ? out.count : in.count;
    // An empty message still carries the signature, but once is enough.
    if (count == 0 && (segment_ > 0 || step.peer < 0)) return;

    const auto address = [&](Place place) {
        if (place.storage == Storage::input)
            return pass.input.data + (in.offset - pass.input.origin) * pass.element_size;
        if (place.storage == Storage::scratch) return scratch_address(place, chunks);
        return pass.output.data + (out.offset - pass.output.origin) * pass.element_size;
    };
    const std::byte* from = step.action == Action::receive ? nullptr : address(step.from);
    std::byte* to = is_send ? nullptr : address(step.to);

    if (step.peer >= 0) return post(new_transfer(step, chunks, from, to, count), is_send);
    if (step.action == Action::copy) {
        if (to != from) std::memcpy(to, from, count * value_size(step.to.form));
        return;
    }
    const Operand mine{from, step.from.form};
    if (step.action == Action::convert) return pass.reduction.convert({to, step.to.form}, mine, count);
    const Operand other{address(step.other), step.other.form};
    pass.reduction.combine({to, step.to.form}, step.other_first ? other : mine, step.other_first ? mine : other, count);
}

Transfer& SegmentRun::new_transfer(const Step& step, Chunks chunks, const std::byte* from, std::byte* to,
                                   std::size_t count) {
    Envelope envelope = plan_.envelope;
    // Eight bits tell the segments in flight apart. Those that are further apart match in order.
    const auto ordinal = step.ordinal + static_cast<std::uint32_t>(chunks.first - step.chunks.first);
    envelope.step |= ordinal << 8 | static_cast<std::uint8_t>(segment_);
    // Only the two ends know the size of an alltoall's block, so it is compared here.
    if (has_two_layouts()) envelope.digest += (step.action == Action::send ? in_ : out_).blocks.count(chunks.first);

    Transfer& transfer = transfers_[posted_++];
    transfer.envelope = envelope;
    transfer.peer = plan_.members[step.peer];
    transfer.from = from;
    transfer.to = to;
    transfer.owner = this;
    if (step.action == Action::receive_reduce) {
        transfer.remaining = count * value_size(step.other.form);
        transfer.fold = {&plan_.pass->reduction, &step};
    } else {
        transfer.remaining = count * value_size((step.action == Action::send ? step.from : step.to).form);
        transfer.fold.reduction = nullptr;
    }
    return transfer;
}

void SegmentRun::post(Transfer& transfer, bool is_send) {
    if (is_send ? engine_.exchange().send(transfer) : engine_.exchange().receive(transfer)) {
        transfer.owner = nullptr;
        return;
    }
    ++in_flight_;
    if (transfer.fold.reduction != nullptr) ++folds_in_flight_;
}

std::byte* SegmentRun::scratch_address(Place place, Chunks chunks) const noexcept {
    const int first = plan_.schedule->planes[place.plane].chunks.first;
    const std::size_t offset = in_.packed_offset(chunks.first) - in_.packed_offset(first);
    return scratch_.data() + plane_offsets_[place.plane] + offset * value_size(place.form);
}

}  // namespace tutti::detail
