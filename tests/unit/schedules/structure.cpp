#include "unit/schedules/structure.hpp"

#include <algorithm>
#include <cstdint>
#include <map>

namespace tutti::detail {
namespace {

void check_rounds(const Schedule& schedule, int rank) {
    std::size_t begin = 0;
    for (const std::size_t end : schedule.round_ends) {
        if (end <= begin) reject(Defect::malformed, rank, "has an empty round at step {}", begin);
        begin = end;
    }
    if (begin != schedule.steps.size()) reject(Defect::malformed, rank, "has rounds that do not cover its steps");
}

void check_places(const Schedule& schedule, int rank, std::size_t index) {
    const Step& step = schedule.steps[index];
    const ScratchBuffer segment{Form::element, {0, schedule.chunk_count}};
    for_each_place(step, [&](Place place, bool writes) {
        const bool is_scratch = place.storage == Storage::scratch;
        if (is_scratch && place.buffer >= schedule.scratch_buffers.size()) {
            reject(Defect::out_of_bounds, rank, "has no scratch buffer {} for step {}", place.buffer, index);
        }
        const ScratchBuffer& room = is_scratch ? schedule.scratch_buffers[place.buffer] : segment;
        if (!lies_within(step.chunks, room.chunks) || !lies_within(room.chunks, segment.chunks)) {
            reject(Defect::out_of_bounds, rank, "has no room for the chunks of step {}", index);
        }
        if (place.form != room.form) reject(Defect::wrong_form, rank, "mistakes a place's form in step {}", index);
        if (writes && place == input) reject(Defect::input_written, rank, "writes its input in step {}", index);
    });
    if (step.action == Action::copy && step.from.form != step.to.form) {
        reject(Defect::wrong_form, rank, "copies between forms in step {}", index);
    }
}

void check_peers(const Schedule& schedule, int rank, int size) {
    std::vector<std::uint32_t> sent(size);
    std::vector<std::uint32_t> received(size);
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
        const Step& step = schedule.steps[index];
        if (step.action != Action::send && !receives(step)) continue;
        if (step.peer < 0 || step.peer >= size || step.peer == rank) {
            reject(Defect::malformed, rank, "has the peer {} in step {}", step.peer, index);
        }
        std::uint32_t& moved = (receives(step) ? received : sent)[step.peer];
        if (step.ordinal != moved) reject(Defect::wrong_ordinal, rank, "needs ordinal {} in step {}", moved, index);
        moved += step.chunks.count;
    }
}

// The reductions of a round take turns, so together they count as one user of a chunk. A copy onto itself is no user.
void check_overlaps(const Schedule& schedule, int rank, bool in_place) {
    struct Use {
        std::size_t round = SIZE_MAX;
        const Step* first_user = nullptr;  ///< Null for the reductions.
        bool shared = false;
        bool written = false;
    };
    const Addresses addresses(schedule, in_place);
    std::vector<Use> uses(addresses.count());
    for (std::size_t round = 0; round < schedule.round_count(); ++round) {
        for (const Step& step : schedule.round(round)) {
            if (in_place && step.action == Action::copy && step.from == input && step.to == output) continue;
            const Step* user = is_reduction(step.action) ? nullptr : &step;
            for_each_place(step, [&](Place place, bool writes) {
                for (int chunk = step.chunks.first; chunk < step.chunks.end(); ++chunk) {
                    Use& use = uses[addresses.of(place, chunk)];
                    if (use.round != round) use = {round, user};
                    use.shared |= use.first_user != user;
                    use.written |= writes;
                    if (use.shared && use.written) {
                        reject(Defect::overlap, rank, "writes chunk {} while it is in use in round {}", chunk, round);
                    }
                }
            });
        }
    }
}

}  // namespace

Addresses::Addresses(const Schedule& schedule, bool in_place)
    : input_(in_place ? 0 : schedule.chunk_count), count_(input_ + schedule.chunk_count) {
    for (const ScratchBuffer& buffer : schedule.scratch_buffers) {
        planes_.push_back(count_ - buffer.chunks.first);
        count_ += buffer.chunks.count;
    }
}

std::size_t Addresses::of(Place place, int chunk) const noexcept {
    if (place.storage == Storage::scratch) return planes_[place.buffer] + chunk;
    return (place.storage == Storage::input ? input_ : 0) + chunk;
}

void check_structure(std::span<const Schedule> schedules, int rank, bool in_place) {
    const Schedule& schedule = schedules[rank];
    if (schedule.chunk_count < 1 || schedule.chunk_count != schedules[0].chunk_count) {
        reject(Defect::malformed, rank, "has {} chunks, and rank 0 {}", schedule.chunk_count, schedules[0].chunk_count);
    }
    check_rounds(schedule, rank);
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) check_places(schedule, rank, index);
    check_peers(schedule, rank, static_cast<int>(schedules.size()));
    check_overlaps(schedule, rank, in_place);
}

Pairing pair_transfers(std::span<const Schedule> schedules) {
    const int size = static_cast<int>(schedules.size());
    std::vector<std::map<std::pair<int, std::uint32_t>, std::size_t>> unclaimed(size);  // by peer and ordinal
    for (int rank = 0; rank < size; ++rank) {
        for (std::size_t index = 0; index < schedules[rank].steps.size(); ++index) {
            const Step& step = schedules[rank].steps[index];
            if (step.action == Action::send) unclaimed[rank][{step.peer, step.ordinal}] = index;
        }
    }

    Pairing sends(size);
    for (int rank = 0; rank < size; ++rank) {
        sends[rank].resize(schedules[rank].steps.size());
        for (std::size_t index = 0; index < sends[rank].size(); ++index) {
            const Step& step = schedules[rank].steps[index];
            if (!receives(step)) continue;
            const auto claim = unclaimed[step.peer].extract({rank, step.ordinal});
            if (!claim) reject(Defect::unpaired, rank, "receives in step {} what nobody sends", index);
            sends[rank][index] = claim.mapped();
            const Step& send = schedules[step.peer].steps[claim.mapped()];
            if (send.chunks.count != step.chunks.count) {
                reject(Defect::unpaired, rank, "is sent {} chunks in step {}", send.chunks.count, index);
            }
            if (send.from.form != (step.action == Action::receive ? step.to.form : step.sent)) {
                reject(Defect::wrong_form, rank, "is sent another form than it expects in step {}", index);
            }
        }
    }

    for (int rank = 0; rank < size; ++rank) {
        if (unclaimed[rank].empty()) continue;
        reject(Defect::unpaired, rank, "sends in step {} what nobody receives", unclaimed[rank].begin()->second);
    }
    return sends;
}

}  // namespace tutti::detail
