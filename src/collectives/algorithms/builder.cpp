#include "collectives/algorithms/builder.hpp"

#include <cstdint>
#include <utility>

namespace tutti::detail {

Place ScheduleBuilder::new_scratch(Form form) {
    schedule_.scratch_buffers.push_back({.form = form});
    return {Storage::scratch, form, static_cast<std::uint16_t>(schedule_.scratch_buffers.size() - 1)};
}

void ScheduleBuilder::send(int peer, Chunks chunks, Place from) {
    add({.action = Action::send, .peer = peer, .chunks = chunks, .from = from});
}

void ScheduleBuilder::receive(int peer, Chunks chunks, Place to) {
    add({.action = Action::receive, .peer = peer, .chunks = chunks, .to = to});
}

void ScheduleBuilder::copy(Chunks chunks, Place from, Place to) {
    add({.action = Action::copy, .chunks = chunks, .from = from, .to = to});
}

void ScheduleBuilder::receive_reduce(int peer, Chunks chunks, Place from, Form sent, Place to, Order order) {
    add({.action = Action::receive_reduce,
         .other_first = order == Order::other_first,
         .peer = peer,
         .chunks = chunks,
         .from = from,
         .sent = sent,
         .to = to});
}

void ScheduleBuilder::convert(Chunks chunks, Place from, Place to) {
    add({.action = Action::convert, .chunks = chunks, .from = from, .to = to});
}

Schedule ScheduleBuilder::finish() && {
    for (const auto& [number, steps] : rounds_) {
        schedule_.steps.insert(schedule_.steps.end(), steps.begin(), steps.end());
        schedule_.round_ends.push_back(schedule_.steps.size());
    }
    number_transfers();
    drop_unused_scratch();
    return std::move(schedule_);
}

void ScheduleBuilder::add(Step step) {
    if (mapping_.empty()) return append(step);
    const Chunks given = std::exchange(step.chunks, {});
    for (const int chunk : mapping_.subspan(given.first, given.count)) {
        if (chunk == no_chunk) continue;
        if (chunk != step.chunks.end()) {
            append(step);
            step.chunks = {chunk, 0};
        }
        ++step.chunks.count;
    }
    append(step);
}

void ScheduleBuilder::append(const Step& step) {
    if (step.chunks.count == 0) return;
    for (const Place place : {step.from, step.to}) {
        if (place.storage != Storage::scratch) continue;
        Chunks& extent = schedule_.scratch_buffers[place.buffer].chunks;
        extent = extent.with(step.chunks);
    }
    rounds_[round_].push_back(step);
}

void ScheduleBuilder::number_transfers() {
    std::vector<std::uint32_t> sent;  // chunks, by peer
    std::vector<std::uint32_t> received;
    for (Step& step : schedule_.steps) {
        if (step.peer < 0) continue;
        std::vector<std::uint32_t>& moved = step.action == Action::send ? sent : received;
        if (step.peer >= std::ssize(moved)) moved.resize(step.peer + 1);
        step.ordinal = std::exchange(moved[step.peer], moved[step.peer] + step.chunks.count);
    }
}

void ScheduleBuilder::drop_unused_scratch() {
    std::vector<ScratchBuffer> used;
    std::vector<std::uint16_t> new_index;
    for (const ScratchBuffer& buffer : schedule_.scratch_buffers) {
        new_index.push_back(static_cast<std::uint16_t>(used.size()));
        if (buffer.chunks.count > 0) used.push_back(buffer);
    }
    schedule_.scratch_buffers = std::move(used);
    for (Step& step : schedule_.steps) {
        for (Place* place : {&step.from, &step.to}) {
            if (place->storage == Storage::scratch) place->buffer = new_index[place->buffer];
        }
    }
}

}  // namespace tutti::detail
