#include "collectives/engine/segment_run.hpp"

namespace tutti::detail {

void SegmentRun::start(const Pass& pass, const Envelope& envelope, const Itinerary& itinerary, std::size_t rail) {
    if (transfers_.size() < itinerary.most_transfers || itinerary.scratch_bytes > 0) make_room(itinerary);
    reduction_ = &pass.reduction;
    envelope_ = &envelope;
    rail_ = rail;
    bases_ = {pass.input.data, pass.output.data, scratch_.data()};
    next_ = itinerary.moves.data();
    end_ = next_ + itinerary.moves.size();
    engine_.make_ready(*this);
}

[[gnu::noinline]] void SegmentRun::make_room(const Itinerary& itinerary) {
    if (transfers_.size() < itinerary.most_transfers) {
        transfers_.resize(itinerary.most_transfers);
        unused_ = transfers_.data();
    }
    if (itinerary.scratch_bytes > 0) scratch_ = engine_.pool().take(itinerary.scratch_bytes);
}

void SegmentRun::cancel() noexcept {
    if (in_flight_ > 0) {
        for (Transfer& transfer : std::span(transfers_.data(), unused_))
            engine_.rails().to(transfer.peer, rail_).cancel(transfer);
    }
    engine_.withdraw(*this);
    if (phases_) phases_->end();
    in_flight_ = folds_in_flight_ = 0;
    next_ = end_;
    snag_.reset();
    scratch_ = {};
    spills_.clear();
}

void SegmentRun::list_peers(std::vector<int>& peers) const {
    if (in_flight_ == 0) return;
    for (const Transfer& transfer : std::span<const Transfer>(transfers_.data(), unused_)) {
        if (transfer.owner != nullptr) peers.push_back(transfer.peer);
    }
}

[[gnu::flatten]] void SegmentRun::resume() {
    while (next_ != end_ && !snag_) {
        const Move& move = *next_;
        if (move.after == Move::After::all) {
            if (in_flight_ > 0) return;
            unused_ = transfers_.data();
            if (phases_) [[unlikely]]
                phases_->begin_round({next_, end_});
        } else if (move.after == Move::After::folds && folds_in_flight_ > 0) {
            return;
        }
        ++next_;
        perform(move);
    }
    if (snag_) [[unlikely]] {
        const Snag snag = *std::exchange(snag_, std::nullopt);
        return listener_.on_segment_snag(snag);
    }
    if (in_flight_ > 0) return;
    if (scratch_.data() != nullptr) scratch_ = {};
    spills_.clear();
    if (phases_) [[unlikely]]
        phases_->end();
    listener_.on_segment_done();
}

void SegmentRun::on_finished(Transfer& transfer) noexcept {
    transfer.owner = nullptr;
    const bool folds_ended = transfer.reduction != nullptr && --folds_in_flight_ == 0;
    if (--in_flight_ == 0 || folds_ended) engine_.make_ready(*this);
}

void SegmentRun::on_snag(const Snag& snag) noexcept {
    // The transfer stays counted as in flight, so the segment never passes for done.
    if (!snag_) snag_ = snag;
    engine_.make_ready(*this);
}

void SegmentRun::perform(const Move& move) {
    if (move.peer >= 0) return post(move);
    std::byte* const to = address(move.to);
    const std::byte* const from = address(move.from);
    if (move.action == Action::copy) {
        if (to != from) move.landing.copy(to, from, move.size);
    } else if (move.action == Action::convert) {
        reduction_->convert({to, move.landing.to}, {from, move.landing.mine}, move.size);
    } else {
        move.landing.fold(*reduction_, to, from, address(move.other), move.size);
    }
}

void SegmentRun::post(const Move& move) {
    Transfer& transfer = *unused_++;
    transfer.envelope = {envelope_->set, envelope_->digest + move.digest, envelope_->sequence,
                         envelope_->step | move.step};
    transfer.peer = move.peer;
    transfer.from = address(move.from);
    transfer.remaining = move.size;
    transfer.owner = this;
    Exchange& exchange = engine_.rails().to(move.peer, rail_);
    bool has_finished = false;
    if (move.action == Action::send) {
        transfer.reduction = nullptr;
        transfer.conveyance = move.conveyance;
        has_finished = exchange.send(transfer);
    } else {
        transfer.to = address(move.to);
        transfer.reduction = move.action == Action::receive_reduce ? reduction_ : nullptr;
        transfer.landing = move.landing;
        has_finished = exchange.receive(transfer);
    }
    if (has_finished) {
        transfer.owner = nullptr;
        return;
    }
    ++in_flight_;
    if (transfer.reduction != nullptr) ++folds_in_flight_;
    if (move.spills) spill(transfer);
}

[[gnu::noinline]] void SegmentRun::spill(Transfer& send) {
    const BlockPool::Block& copy = spills_.emplace_back(engine_.pool().take(send.remaining));
    copy_bytes(copy.data(), send.from, send.remaining);
    send.from = copy.data();
}

}  // namespace tutti::detail
