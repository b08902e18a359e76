// Adapts a schedule to an input that is also the output.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {
namespace {

bool reads_input(const Step& step) noexcept { return step.action != Action::receive && step.from == input; }

bool writes_output(const Step& step) noexcept {
    const bool copies_onto_itself = step.action == Action::copy && step.from == input;
    return step.action != Action::send && step.to == output && !copies_onto_itself;
}

/// Whether `reader` has what it needs before `writer` writes, when `writer` is not of a later round.
bool reads_first(const Step* reader, const Step* writer, std::span<const Step> round) noexcept {
    if (reader == writer) return true;
    return writer >= round.data() && is_reduction(reader->action) && is_reduction(writer->action) && reader < writer;
}

/// The indices of the steps that read a chunk of the input when that chunk of the output may have been written.
std::vector<std::size_t> find_late_readers(const Schedule& schedule) {
    std::vector<std::size_t> late;
    std::vector<const Step*> first_writers(schedule.chunk_count);
    const auto writers_of = [&](Chunks chunks) { return std::span(first_writers).subspan(chunks.first, chunks.count); };
    for (std::size_t index = 0; index < schedule.round_count(); ++index) {
        const auto round = schedule.round(index);
        for (const Step& step : round) {
            if (writes_output(step)) std::ranges::replace(writers_of(step.chunks), nullptr, &step);
        }
        for (const Step& step : round) {
            const auto overwrites = [&](const Step* writer) { return writer && !reads_first(&step, writer, round); };
            if (reads_input(step) && std::ranges::any_of(writers_of(step.chunks), overwrites)) {
                late.push_back(&step - schedule.steps.data());
            }
        }
    }
    return late;
}

/// One step for each run of wanted chunks.
std::vector<Step> copy_input(const std::vector<bool>& wanted, Place to) {
    std::vector<Step> copies;
    for (int chunk = 0; chunk < std::ssize(wanted); ++chunk) {
        if (!wanted[chunk]) continue;
        if (copies.empty() || copies.back().chunks.end() != chunk) {
            copies.push_back({.action = Action::copy, .chunks = {chunk, 0}, .from = input, .to = to});
        }
        ++copies.back().chunks.count;
    }
    return copies;
}

}  // namespace

void protect_input(Schedule& schedule) {
    const Place saved{Storage::scratch, Form::element, static_cast<std::uint16_t>(schedule.scratch_buffers.size())};
    std::vector<bool> wanted(schedule.chunk_count);
    bool is_deferrable = true;
    for (const std::size_t index : find_late_readers(schedule)) {
        Step& step = schedule.steps[index];
        is_deferrable &= step.action == Action::send && index < schedule.round_ends.front();
        step.from = saved;
        std::fill_n(wanted.begin() + step.chunks.first, step.chunks.count, true);
    }
    const std::vector<Step> copies = copy_input(wanted, saved);
    if (copies.empty()) return;

    if (is_deferrable) schedule.deferrable_copy = saved;
    const int first = copies.front().chunks.first;
    schedule.scratch_buffers.push_back({Form::element, {first, copies.back().chunks.end() - first}});
    schedule.steps.insert(schedule.steps.begin(), copies.begin(), copies.end());
    schedule.round_ends.insert(schedule.round_ends.begin(), 0);
    for (std::size_t& end : schedule.round_ends) end += copies.size();
}

}  // namespace tutti::detail
