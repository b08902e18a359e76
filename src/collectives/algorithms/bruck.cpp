// Bruck's pattern: exchanges round the circle, at distances that are powers of two. At any group size it takes
// ceil(log2(size)) rounds, and a member sends no more parts than in a ring.
#include <algorithm>
#include <bit>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// Before the round at distance d, a member has the d parts from its own on.
void bruck_allgather(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return copy_alone(builder, chunks, from, to);
    const int me = group.index();
    const Partition parts(chunks, group.size());
    for (int distance = 1; distance < group.size(); distance *= 2) {
        const int count = std::min(distance, group.size() - distance);
        const Place source = distance == 1 ? from : to;
        for (const Chunks run : parts.arc(me, count)) builder.send(group[me - distance], run, source);
        for (const Chunks run : parts.arc(me + distance, count)) builder.receive(group[me + distance], run, to);
        if (distance == 1) copy_own(builder, parts[me], from, to);
        builder.end_round();
    }
}

// The allgather backwards: after the round at distance d, a member owns the d parts from its own on.
// Unless the size is a power of two, the first round reduces only some of them, and the others are still in `from`.
void halving_reduce_scatter(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.reduces_in_rank_order()) return ordered_reduce_scatter(builder, group, chunks, from, to);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Partition parts(chunks, group.size());
    const Place partial = builder.new_scratch(Form::partial);
    int reduced = 0;  // How many parts, from a member's own on, are in `partial`.
    const auto place_of = [&](int offset) { return offset < reduced ? partial : from; };

    for (int distance = static_cast<int>(std::bit_floor<unsigned>(group.size() - 1)); distance > 0; distance /= 2) {
        const int count = std::min(distance, group.size() - distance);
        const Place target = distance == 1 ? to : partial;
        // A step ends where the sender's parts or the receiver's pass from one place to the other.
        int begin = 0;
        for (const int end : {std::clamp(reduced - distance, 0, count), std::min(reduced, count), count}) {
            const Place sent = place_of(distance + begin);
            for (const Chunks run : parts.arc(me + distance + begin, end - begin)) {
                builder.send(group[me + distance], run, sent);
            }
            for (const Chunks run : parts.arc(me + begin, end - begin)) {
                builder.receive_reduce(group[me - distance], run, place_of(begin), sent.form, target);
            }
            begin = end;
        }
        builder.end_round();
        reduced = std::max(reduced, count);
    }
}

}  // namespace tutti::detail
