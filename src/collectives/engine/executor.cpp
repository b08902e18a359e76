#include "collectives/engine/executor.hpp"

#include <algorithm>
#include <bit>

namespace tutti::detail {

std::size_t Executor::rail_of(std::size_t segment) const noexcept {
    return (lane_ + segment) % static_cast<std::size_t>(membership_.lanes) % engine_.rails().count();
}

/// Shared memory buffers a whole chunk, which keeps every rank busy. A network needs segments side by side, to hide its
/// round trips and a hierarchy's local phases. Members need not agree on the number. It divides 256, so that segments
/// whose messages have equal envelopes go through one run in turn. A pair with helpers passes whole chunks, and has the
/// next one ready while the peer reads.
std::size_t Executor::segments_in_flight(std::size_t scratch_bytes) const noexcept {
    const Topology& topology = membership_.topology;
    const bool is_pair_with_helpers = topology.has_helpers && topology.size == 2;
    if (topology.one_host && !is_pair_with_helpers) return 1;
    // A remote read takes about 100 µs with its registrations, in which 400 Gbit/s carry 5 MB.
    const std::size_t on_each_rail = topology.has_remote_reads ? 8 : 4;
    const std::size_t scratch_budget = rank_scratch_bytes - (engine_.helpers() != nullptr ? staging_bytes : 0);
    const std::size_t room = scratch_budget - std::min(engine_.pool().used_bytes(), scratch_budget);
    const std::size_t wanted = topology.one_host ? 2 : std::bit_ceil(on_each_rail * engine_.rails().count());
    return std::bit_floor(std::clamp<std::size_t>(room / std::bit_ceil(scratch_bytes), 1, wanted));
}

[[gnu::noinline]] void Executor::add_run() {
    runs_.push_back(
        std::make_unique<SegmentRun>(engine_, *this, PhaseTrace::make(engine_.recorder(), membership_, lane_)));
}

void Executor::start(const CollectiveArguments& arguments, const Envelope& envelope) {
    envelope_ = &envelope;
    if (const Plan* known = planner_.find_plan(arguments)) [[likely]]
        return start_whole(arguments, *known);
    start_planned(arguments);
}

bool Executor::make_room_for(const Plan& plan) try {
    if (runs_.empty()) [[unlikely]]
        add_run();
    runs_.front()->make_room_for(plan);
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

bool Executor::try_at_once(const SegmentRun::Buffers& buffers, const Envelope& envelope, const Plan& plan) {
    return runs_.front()->try_at_once(buffers, envelope, plan, own_rail_);
}

void Executor::go_on() noexcept {
    segmentation_.segment_count = running_ = width_ = 1;
    runs_.front()->go_on();
}

Segmentation Executor::segmentation_of(const CollectiveArguments& arguments) {
    Segmentation segmentation = planner_.segmentation(arguments);
    segmentation.eager_bytes = engine_.rails().first().budget();
    return segmentation;
}

[[gnu::noinline]] void Executor::start_planned(const CollectiveArguments& arguments) {
    segmentation_ = segmentation_of(arguments);
    if (runs_.empty()) add_run();
    if (const Plan* cached = planner_.cache_plan(segmentation_)) return start_whole(arguments, *cached);
    start_segment(*runs_.front(), 0);
    running_ = width_ =
        std::min(segmentation_.segment_count, segments_in_flight(runs_.front()->segment_plan.scratch_bytes));
    while (runs_.size() < width_) add_run();
    for (std::size_t segment = 1; segment < width_; ++segment) start_segment(*runs_[segment], segment);
}

void Executor::start_whole(const CollectiveArguments& arguments, const Plan& plan) {
    segmentation_.segment_count = running_ = width_ = 1;
    runs_.front()->start(arguments, *envelope_, plan, own_rail_);
}

[[gnu::noinline]] void Executor::start_segment(SegmentRun& run, std::size_t segment) {
    run.segment = segment;
    run.segment_plan.assign(segmentation_, segment);
    run.start(*segmentation_.arguments, *envelope_, run.segment_plan, rail_of(segment));
}

void Executor::on_segment_done(SegmentRun& run) {
    const std::size_t next = run.segment + width_;
    if (next < segmentation_.segment_count) return start_segment(run, next);
    if (--running_ == 0) listener_.on_collective_done();
}

void Executor::cancel() noexcept {
    for (const auto& run : runs_) run->cancel();
}

std::vector<int> Executor::awaited_peers() const {
    std::vector<int> peers;
    for (const auto& run : runs_) run->list_peers(peers);
    std::ranges::sort(peers);
    peers.erase(std::ranges::unique(peers).begin(), peers.end());
    return peers;
}

}  // namespace tutti::detail
