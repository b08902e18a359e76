#include "unit/schedules/buffers.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace tutti::detail {
namespace {

enum class Portion : std::uint8_t { none, own, all, all_at_root, all_after_first };

struct Portions {
    Collective collective;
    Portion input;
    Portion output;
};

constexpr auto all_portions = std::to_array<Portions>({
    {Collective::barrier, Portion::all, Portion::all},
    {Collective::broadcast, Portion::none, Portion::all},
    {Collective::allreduce, Portion::all, Portion::all},
    {Collective::reduce, Portion::all, Portion::all_at_root},
    {Collective::scan, Portion::all, Portion::all},
    {Collective::exclusive_scan, Portion::all, Portion::all_after_first},
    {Collective::reduce_scatter, Portion::all, Portion::own},
    {Collective::allgather, Portion::own, Portion::all},
    {Collective::gather, Portion::own, Portion::all_at_root},
    {Collective::scatter, Portion::all_at_root, Portion::own},
    {Collective::alltoall, Portion::all, Portion::all},
});

void check_held(const Schedule& schedule, int rank, const Problem& problem) {
    const Chunks in = held_chunks(input, problem, rank, schedule.chunk_count);
    const Chunks out = held_chunks(output, problem, rank, schedule.chunk_count);
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
        const Step& step = schedule.steps[index];
        for_each_place(step, [&](Place place, bool /*writes*/) {
            if (place.storage == Storage::scratch || lies_within(step.chunks, place == input ? in : out)) return;
            reject(Defect::absent_chunk, rank, "lacks the {} of step {}", place == input ? "input" : "output", index);
        });
    }
}

/// A chunk is as long on every rank and in every place, but other chunks may differ from it.
void check_chunks_stay(std::span<const Schedule> schedules, int rank, const Pairing& sends) {
    for (std::size_t index = 0; index < schedules[rank].steps.size(); ++index) {
        const Step& step = schedules[rank].steps[index];
        if (step.action != Action::receive) continue;
        const int sent = schedules[step.peer].steps[sends[rank][index]].chunks.first;
        if (sent != step.chunks.first) {
            reject(Defect::wrong_length, rank, "receives chunk {} into chunk {}", sent, step.chunks.first);
        }
    }
}

/// Scratch memory is laid out like the input, so only the own chunk is sure to be as long there as in the output.
bool suits_alltoall(const Step& step, int rank) noexcept {
    if (step.action == Action::send) return step.chunks == Chunks{step.peer, 1} && step.from != output;
    if (step.action == Action::receive) return step.chunks == Chunks{step.peer, 1} && step.to == output;
    return step.chunks == Chunks{rank, 1} || (step.from != output && step.to != output);
}

void check_chunks_cross(const Schedule& schedule, int rank) {
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
        if (suits_alltoall(schedule.steps[index], rank)) continue;
        reject(Defect::wrong_length, rank, "cannot know that both ends of step {} are equally long", index);
    }
}

}  // namespace

Chunks held_chunks(Place buffer, const Problem& problem, int rank, int chunk_count) {
    const auto* portions = std::ranges::find(all_portions, problem.collective, &Portions::collective);
    if (portions == all_portions.end())
        throw std::invalid_argument("the verifier does not know this collective's buffers");
    const Portion portion = buffer == input ? portions->input : portions->output;
    if (portion == Portion::own) return {rank, 1};
    if (portion == Portion::all_after_first && rank > 0) return {0, chunk_count};
    if (portion == Portion::all || (portion == Portion::all_at_root && rank == problem.root)) return {0, chunk_count};
    return {};
}

void check_buffers(std::span<const Schedule> schedules, const Pairing& sends, const Problem& problem) {
    if (is_in_blocks(problem.collective) && schedules[0].chunk_count != std::ssize(schedules)) {
        reject(Defect::malformed, 0, "has {} chunks for {} ranks", schedules[0].chunk_count, schedules.size());
    }
    for (int rank = 0; rank < std::ssize(schedules); ++rank) {
        check_held(schedules[rank], rank, problem);
        if (problem.collective == Collective::alltoall) {
            check_chunks_cross(schedules[rank], rank);
        } else {
            check_chunks_stay(schedules, rank, sends);
        }
    }
}

}  // namespace tutti::detail
