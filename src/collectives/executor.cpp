#include "collectives/executor.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

/// Shared memory buffers a whole chunk, which keeps every rank busy. A network needs segments side by side to hide its
/// round trips. The number divides 256, so that segments whose messages have equal envelopes go through one run in
/// turn.
std::size_t segments_in_flight(const Topology& topology) noexcept { return topology.one_host ? 1 : 4; }

}  // namespace

void Executor::start(const Pass& pass, const Envelope& envelope) {
    envelope_ = &envelope;
    if (const Itinerary* known = planner_.recall(pass)) [[likely]]
        return start_whole(pass, *known);
    start_planned(pass);
}

void Executor::start_planned(const Pass& pass) {
    plan_ = planner_.plan(pass);
    running_ = width_ = std::min(plan_.segment_count, segments_in_flight(membership_.topology));
    while (slots_.size() < width_) slots_.push_back(std::make_unique<Slot>(*this));
    if (const Itinerary* learned = planner_.learn(plan_)) return start_whole(pass, *learned);
    for (std::size_t segment = 0; segment < width_; ++segment) start_segment(*slots_[segment], segment);
}

void Executor::start_whole(const Pass& pass, const Itinerary& itinerary) {
    plan_.segment_count = running_ = width_ = 1;
    slots_.front()->run.start(pass, *envelope_, itinerary);
}

void Executor::start_segment(Slot& slot, std::size_t segment) {
    slot.segment = segment;
    slot.itinerary.assign(plan_, segment);
    slot.run.start(*plan_.pass, *envelope_, slot.itinerary);
}

void Executor::on_segment_done(Slot& slot) {
    const std::size_t next = slot.segment + width_;
    if (next < plan_.segment_count) return start_segment(slot, next);
    if (--running_ == 0) listener_.on_pass_done();
}

void Executor::cancel() noexcept {
    for (const auto& slot : slots_) slot->run.cancel();
}

std::vector<int> Executor::awaited_peers() const {
    std::vector<int> peers;
    for (const auto& slot : slots_) slot->run.list_peers(peers);
    std::ranges::sort(peers);
    peers.erase(std::ranges::unique(peers).begin(), peers.end());
    return peers;
}

}  // namespace tutti::detail
