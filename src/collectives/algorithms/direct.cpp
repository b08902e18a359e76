// Direct exchange: every member talks to every other, in one round. It moves as many bytes as a ring, but nothing is
// passed on, so a member that is not running holds up only its own data.
//
// Each member begins with its neighbour, so that they do not all turn to the same peer at once.
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// The predecessors come first, as they are the first to send here. In rank order they end at the lowest rank, and the
// successors follow.
void receive_reduce_from_all(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const bool in_rank_order = group.reduces_in_rank_order();
    const Group line = in_rank_order ? group.ascending() : group;
    const int me = line.index();
    const Place partial = builder.new_scratch(Form::partial);
    for (int turn = 1; turn < line.size(); ++turn) {
        const Place source = turn == 1 ? from : partial;
        const Place target = turn == line.size() - 1 ? to : partial;
        const int peer = in_rank_order && turn > me ? turn : me - turn;
        const Order order = in_rank_order && turn <= me ? Order::other_first : Order::from_first;
        builder.receive_reduce(line[peer], chunks, source, from.form, target, order);
    }
}

void direct_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Partition parts(chunks, group.size());
    for (int owner = me + 1; owner < me + group.size(); ++owner) builder.send(group[owner], parts[owner], from);
    receive_reduce_from_all(builder, group, parts[me], from, to);
    builder.end_round();
}

void direct_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const Partition parts(chunks, group.size());
    for (int peer = me + 1; peer < me + group.size(); ++peer) builder.send(group[peer], parts[me], from);
    for (int owner = me - 1; owner > me - group.size(); --owner) builder.receive(group[owner], parts[owner], to);
    copy_own(builder, parts[me], from, to);
    builder.end_round();
}

void direct_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    direct_reduce_scatter(builder, group, chunks, from, to);
    direct_allgather(builder, group, chunks, to, to);
}

}  // namespace tutti::detail
