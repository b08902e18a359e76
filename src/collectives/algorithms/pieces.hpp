// A *piece* adds one pattern of communication among a group to a schedule. A flat algorithm is one piece over the whole
// set, and a hierarchical one has several. Every member of the group adds the same piece, which ends its own rounds.
//
// A piece that reduces reads `from` and never writes it. `from` holds a member's untouched input as elements, or a
// partial result, and has the same form on all members. So has `to`: as elements it gets the final result, so the group
// must between them hold every contribution; as a partial result it can feed a further piece.
//
// Member i owns part i of `chunks` under `Partition(chunks, group.size())`. The root of a rooted piece is the group's
// first member, except where the members' order matters: those pieces take the root's index.
//
// Every piece that reduces honours `Group::reduces_in_rank_order`. One whose pattern cannot, such as a ring, then gives
// way to a piece of about the same cost.
#pragma once

#include "collectives/algorithms/builder.hpp"
#include "collectives/algorithms/group.hpp"

namespace tutti::detail {

// Everyone ends with the reduction of all chunks in `to`.
void recursive_doubling_allreduce(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to);
void halving_doubling_allreduce(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to);
void ring_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void direct_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void star_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

// Each member ends with the reduction of its own part in `to`.
void ring_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void direct_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void halving_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void ordered_reduce_scatter(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to);

// The root ends with the reduction of all chunks in `to`, which the others do not touch.
void binary_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void binomial_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void chain_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void scatter_gather_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void star_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void ordered_reduce(ScheduleBuilder& builder, const Group& given, int root, Chunks chunks, Place from, Place to);

// What the trees and the chain become in a group that reduces in rank order.
void rank_order_tree_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void rank_order_chain_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

// Each member ends with the reduction of the members up to itself in `to`, always in their order.
void doubling_scan(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void chain_scan(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

/// An exclusive scan: each member passes its data to the next, and all but the first member scan what they got.
template <auto Scan>
void shifted_scan(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const Place shifted = builder.new_scratch(from.form);
    if (me + 1 < group.size()) builder.send(group[me + 1], chunks, from);
    if (me > 0) builder.receive(group[me - 1], chunks, shifted);
    builder.end_round();
    if (me > 0) Scan(builder, group.slice(1, group.size() - 1), chunks, shifted, to);
}

// Each member begins with its own part in `from`, and ends with all parts in `to`, which may be the same place.
void ring_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void direct_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void bruck_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

// Each member begins with its own part in `from`. The root ends with all parts in `to`, which the others do not touch.
void binomial_gather(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to);
void star_gather(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to);

// The root begins with all parts in `from`, which the others do not touch. Each member ends with its own part in `to`.
void binomial_scatter(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to);
void star_scatter(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to);

// Part j of member i's `from` becomes part i of member j's `to`. All parts must have as many chunks.
void direct_alltoall(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);
void pairwise_alltoall(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

// Everyone ends with what the root has in `place`. The root writes nothing.
void binary_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place);
void binomial_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place);
void chain_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place);
void scatter_allgather_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place);
void star_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place);

// Nobody ends before everyone has begun.
void dissemination_barrier(ScheduleBuilder& builder, const Group& group);
void star_barrier(ScheduleBuilder& builder, const Group& group);

// The halves of a star's barrier. The root ends the first after everyone has begun it, and nobody ends the second
// before the root has begun it.
void star_arrive(ScheduleBuilder& builder, const Group& group);
void star_release(ScheduleBuilder& builder, const Group& group);

/// What a barrier sends. Its buffers are empty, so only the message's arrival counts.
inline constexpr Chunks token{0, 1};

/// Any reduction, in a group of one.
inline void reduce_alone(ScheduleBuilder& builder, Chunks chunks, Place from, Place to) {
    builder.convert(chunks, from, to);
    builder.end_round();
}

/// Puts a part that stays with this member in `to`. Add it after its round's transfers, so that it delays none.
inline void copy_own(ScheduleBuilder& builder, Chunks chunks, Place from, Place to) {
    if (from != to) builder.copy(chunks, from, to);
}

/// Any piece that only moves data, in a group of one.
inline void copy_alone(ScheduleBuilder& builder, Chunks chunks, Place from, Place to) {
    copy_own(builder, chunks, from, to);
    builder.end_round();
}

/// Reduces what every other member sends into `from`, the nearest first. It does not end the round.
void receive_reduce_from_all(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to);

}  // namespace tutti::detail
