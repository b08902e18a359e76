// Stars: everyone talks only to the root. That is the fewest messages, and each of the others needs a core only once.
#include <vector>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

void star_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    if (group.index() == 0) {
        receive_reduce_from_all(builder, group, chunks, from, to);
    } else {
        builder.send(group[0], chunks, from);
    }
    builder.end_round();
}

void star_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    if (group.index() == 0) {
        for (int peer = 1; peer < group.size(); ++peer) builder.send(group[peer], chunks, place);
    } else {
        builder.receive(group[0], chunks, place);
    }
    builder.end_round();
}

void star_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    star_reduce(builder, group, chunks, from, to);
    star_broadcast(builder, group, chunks, to);
}

void star_gather(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const Partition parts(chunks, group.size());
    if (me == root) {
        for (int owner = me + 1; owner < me + group.size(); ++owner) builder.receive(group[owner], parts[owner], to);
        copy_own(builder, parts[me], from, to);
    } else {
        builder.send(group[root], parts[me], from);
    }
    builder.end_round();
}

void star_scatter(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const Partition parts(chunks, group.size());
    if (me == root) {
        for (int owner = me + 1; owner < me + group.size(); ++owner) builder.send(group[owner], parts[owner], from);
        copy_own(builder, parts[me], from, to);
    } else {
        builder.receive(group[root], parts[me], to);
    }
    builder.end_round();
}

void star_arrive(ScheduleBuilder& builder, const Group& group) {
    // Each receive of a round needs a scratch buffer of its own, and scratch buffers have 16-bit indices.
    constexpr int arrivals_per_round = 256;
    if (group.index() == 0) {
        std::vector<Place> inboxes(std::min(group.size(), arrivals_per_round));
        for (Place& inbox : inboxes) inbox = builder.new_scratch(Form::element);
        for (int peer = 1; peer < group.size(); ++peer) {
            builder.receive(group[peer], token, inboxes[peer % arrivals_per_round]);
            if (peer % arrivals_per_round == 0) builder.end_round();
        }
    } else {
        builder.send(group[0], token, input);
    }
    builder.end_round();
}

void star_release(ScheduleBuilder& builder, const Group& group) {
    if (group.index() == 0) {
        for (int peer = 1; peer < group.size(); ++peer) builder.send(group[peer], token, input);
    } else {
        builder.receive(group[0], token, builder.new_scratch(Form::element));
    }
    builder.end_round();
}

void star_barrier(ScheduleBuilder& builder, const Group& group) {
    star_arrive(builder, group);
    star_release(builder, group);
}

}  // namespace tutti::detail
