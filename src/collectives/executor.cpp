#include "collectives/executor.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

// A chunk is worth its messages and stays in the cache between two rounds; a segment bounds the scratch memory.
constexpr std::size_t chunk_bytes = 256 << 10;
constexpr std::size_t max_segment_bytes = 2 << 20;

constexpr std::size_t max_cached_schedules = 32;

/// Shared memory buffers a whole chunk, which keeps every rank busy. A network needs segments side by side to hide its
/// round trips. The number divides 256, so that segments whose messages have equal envelopes go through one run in
/// turn.
std::size_t segments_in_flight(const Topology& topology) noexcept { return topology.one_host ? 1 : 4; }

/// It depends only on what all members share.
std::size_t segment_length(const Pass& pass, int chunk_count) noexcept {
    const auto chunks = static_cast<std::size_t>(chunk_count);
    const std::size_t bytes = std::min(chunks * chunk_bytes, max_segment_bytes);
    const std::size_t room = pass.in_blocks ? std::max<std::size_t>(bytes / chunks, 1) : bytes;
    if (pass.count * pass.partial_size <= room) return pass.count;  // spares a small operation the division
    return std::max<std::size_t>(room / pass.partial_size, 1);
}

}  // namespace

void Executor::start(const Pass& pass, const Envelope& envelope) {
    const Schedule& schedule = schedule_for(pass);
    const std::size_t length = segment_length(pass, schedule.chunk_count);
    const std::size_t segments = pass.count <= length ? 1 : (pass.count - 1) / length + 1;
    plan_ = {&pass, &schedule, membership_.members, envelope, length, segments};

    running_ = std::min(segments, segments_in_flight(membership_.topology));
    for (std::size_t segment = 0; segment < running_; ++segment) {
        if (segment == runs_.size()) {
            runs_.push_back(std::make_unique<SegmentRun>(engine_, plan_, static_cast<SegmentRun::Listener&>(*this)));
        }
        runs_[segment]->start(segment);
    }
}

void Executor::on_segment_done(SegmentRun& run) {
    const std::size_t next = run.segment() + segments_in_flight(membership_.topology);
    if (next < plan_.segment_count) return run.start(next);
    if (--running_ == 0) listener_.on_pass_done();
}

void Executor::cancel() noexcept {
    for (const auto& run : runs_) run->cancel();
}

std::vector<int> Executor::awaited_peers() const {
    std::vector<int> peers;
    for (const auto& run : runs_) run->list_peers(peers);
    std::ranges::sort(peers);
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    return peers;
}

const Schedule& Executor::schedule_for(const Pass& pass) {
    const Algorithm* algorithm = nullptr;
    if (!membership_.forced_algorithm.empty())
        algorithm = find_algorithm(pass.collective, membership_.forced_algorithm);
    if (algorithm == nullptr) {
        algorithm = &select_algorithm(pass.collective, membership_.topology, pass.count * pass.element_size);
    }
    for (const CachedSchedule& cached : schedules_) {
        if (cached.algorithm == algorithm && cached.root == pass.root && cached.in_place == pass.in_place) {
            return cached.schedule;
        }
    }
    if (schedules_.size() == max_cached_schedules) schedules_.erase(schedules_.begin());
    const Role role{membership_.topology, membership_.rank, pass.root};
    schedules_.push_back({algorithm, pass.root, pass.in_place, build_schedule(*algorithm, role, pass.in_place)});
    return schedules_.back().schedule;
}

}  // namespace tutti::detail
