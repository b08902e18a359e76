#include "collectives/algorithms/builder.hpp"

#include <utility>
#include <vector>

namespace tutti::detail {

Place ScheduleBuilder::new_plane(Form form) {
    schedule_.planes.push_back({.form = form});
    return {Storage::scratch, form, static_cast<std::uint16_t>(schedule_.planes.size() - 1)};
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
         .other = {.form = sent},
         .to = to});
}

void ScheduleBuilder::reduce(Chunks chunks, Place from, Place other, Place to, Order order) {
    add({.action = Action::reduce,
         .other_first = order == Order::other_first,
         .chunks = chunks,
         .from = from,
         .other = other,
         .to = to});
}

void ScheduleBuilder::convert(Chunks chunks, Place from, Place to) {
    add({.action = Action::convert, .chunks = chunks, .from = from, .to = to});
}

void ScheduleBuilder::end_round() {
    const std::size_t begin = schedule_.round_ends.empty() ? 0 : schedule_.round_ends.back();
    if (schedule_.steps.size() > begin) schedule_.round_ends.push_back(schedule_.steps.size());
}

Schedule ScheduleBuilder::finish() && {
    end_round();
    drop_unused_planes();
    return std::move(schedule_);
}

void ScheduleBuilder::add(Step step) {
    if (step.chunks.count == 0) return;
    if (step.peer >= 0) {
        std::uint32_t& moved = (step.action == Action::send ? chunks_sent_ : chunks_received_)[step.peer];
        step.ordinal = std::exchange(moved, moved + step.chunks.count);
    }
    for (const Place place : {step.from, step.other, step.to}) cover(place, step.chunks);
    schedule_.steps.push_back(step);
}

void ScheduleBuilder::cover(Place place, Chunks chunks) noexcept {
    if (place.storage != Storage::scratch) return;
    Chunks& extent = schedule_.planes[place.plane].chunks;
    extent = extent.with(chunks);
}

void ScheduleBuilder::drop_unused_planes() {
    std::vector<Plane> used;
    std::vector<std::uint16_t> new_index;
    for (const Plane& plane : schedule_.planes) {
        new_index.push_back(static_cast<std::uint16_t>(used.size()));
        if (plane.chunks.count > 0) used.push_back(plane);
    }
    schedule_.planes = std::move(used);
    for (Step& step : schedule_.steps) {
        for (Place* place : {&step.from, &step.other, &step.to}) {
            if (place->storage == Storage::scratch) place->plane = new_index[place->plane];
        }
    }
}

}  // namespace tutti::detail
