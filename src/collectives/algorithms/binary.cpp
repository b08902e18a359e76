// Binary trees: member i's children are 2i + 1 and 2i + 2. Nobody moves the data more than twice in one direction, and
// messages stay whole at any group size, where a ring's would shrink to nothing.
#include <algorithm>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

void binary_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const int me = group.index();
    if (me > 0) builder.receive(group[(me - 1) / 2], chunks, place);
    builder.end_round();
    for (int child = 2 * me + 1; child < std::min(2 * me + 3, group.size()); ++child) {
        builder.send(group[child], chunks, place);
    }
    builder.end_round();
}

void binary_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.reduces_in_rank_order()) return rank_order_tree_reduce(builder, group, chunks, from, to);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Place partial = builder.new_scratch(Form::partial);
    const int end = std::min(2 * me + 3, group.size());
    Place source = from;
    for (int child = 2 * me + 1; child < end; ++child) {
        const bool is_leaf = 2 * child + 1 >= group.size();
        const Place target = me == 0 && child + 1 == end ? to : partial;
        builder.receive_reduce(group[child], chunks, source, is_leaf ? from.form : Form::partial, target);
        source = target;
    }
    builder.end_round();
    if (me > 0) builder.send(group[(me - 1) / 2], chunks, source);
    builder.end_round();
}

}  // namespace tutti::detail
