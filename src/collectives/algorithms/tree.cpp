// Trees: each member receives from its parent, then sends to its children.
#include <bit>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// A member's parent is its index without the lowest set bit, so the depth is at most log2(size). The child with the
// largest subtree is served first.
void binomial_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const int me = group.index();
    const int reach = me == 0 ? static_cast<int>(std::bit_ceil<unsigned>(group.size())) : me & -me;
    if (me > 0) builder.receive(group[me - reach], chunks, place);
    builder.end_round();
    for (int distance = reach / 2; distance > 0; distance /= 2) {
        if (me + distance < group.size()) builder.send(group[me + distance], chunks, place);
    }
    builder.end_round();
}

// With one child each, nobody sends the data twice. All links are busy at once when there are many segments.
void chain_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const int me = group.index();
    if (me > 0) builder.receive(group[me - 1], chunks, place);
    builder.end_round();
    if (me + 1 < group.size()) builder.send(group[me + 1], chunks, place);
    builder.end_round();
}

}  // namespace tutti::detail
