// Rings: each member talks only to its two neighbours. Each piece takes size - 1 rounds, in which each member sends
// every part but one: the least that is possible, at any group size.
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// A part sets out from its owner's successor, and picks up one contribution a hop until it reaches its owner.
void ring_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.reduces_in_rank_order()) return direct_reduce_scatter(builder, group, chunks, from, to);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Partition parts(chunks, group.size());
    const Place partial = builder.new_scratch(Form::partial);
    for (int hop = 1; hop < group.size(); ++hop) {
        const Place source = hop == 1 ? from : partial;
        const Place target = hop == group.size() - 1 ? to : partial;
        builder.send(group[me + 1], parts[me - hop], source);
        builder.receive_reduce(group[me - 1], parts[me - hop - 1], from, source.form, target, Order::other_first);
        builder.end_round();
    }
}

void ring_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return copy_alone(builder, chunks, from, to);
    const int me = group.index();
    const Partition parts(chunks, group.size());
    for (int hop = 1; hop < group.size(); ++hop) {
        builder.send(group[me + 1], parts[me - hop + 1], hop == 1 ? from : to);
        builder.receive(group[me - 1], parts[me - hop], to);
        if (hop == 1) copy_own(builder, parts[me], from, to);
        builder.end_round();
    }
}

void ring_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    ring_reduce_scatter(builder, group, chunks, from, to);
    ring_allgather(builder, group, chunks, to, to);
}

// The root scatters the data, and stays out of the ring since it lacks nothing. No member sends or receives more than
// the data's size.
void scatter_allgather_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const int others = group.size() - 1;
    const Partition parts(chunks, others);
    if (group.index() == 0) {
        for (int part = 0; part < others; ++part) builder.send(group[part + 1], parts[part], place);
        builder.end_round();
    } else {
        builder.receive(group[0], parts[group.index() - 1], place);
        builder.end_round();
        ring_allgather(builder, group.slice(1, others), chunks, place, place);
    }
}

// All members share the arithmetic, and the root receives less than twice the data.
void scatter_gather_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const Place own_result = group.index() == 0 ? to : builder.new_scratch(to.form);
    ring_reduce_scatter(builder, group, chunks, from, own_result);
    star_gather(builder, group, 0, chunks, own_result, to);
}

}  // namespace tutti::detail
