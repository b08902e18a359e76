// At distance d, each member sends to its d-th successor and receives from its d-th predecessor, so no two members turn
// to the same peer at once.
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

void exchange(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to, int peers_per_round) {
    const int me = group.index();
    const Partition parts(chunks, group.size());
    for (int distance = 1; distance < group.size(); ++distance) {
        if ((distance - 1) % peers_per_round == 0) builder.end_round();
        builder.send(group[me + distance], parts[me + distance], from);
        builder.receive(group[me - distance], parts[me - distance], to);
    }
    copy_own(builder, parts[me], from, to);
    builder.end_round();
}

}  // namespace

void direct_alltoall(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    exchange(builder, group, chunks, from, to, group.size());
}

// Enough transfers at once to hide their latency, and too few to flood a member's link.
void pairwise_alltoall(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    constexpr int peers_per_round = 8;
    exchange(builder, group, chunks, from, to, peers_per_round);
}

}  // namespace tutti::detail
