// Prefix reductions. A member passes its prefix on as a partial result, and only its own output is rounded.
#include <array>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// After the round at distance d, a member has the reduction of the 2d members up to itself. Two scratch buffers
// alternate, since a round cannot write what it is sending.
void doubling_scan(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const std::array scratch_buffers{builder.new_scratch(Form::partial), builder.new_scratch(Form::partial)};
    Place source = from;
    for (int distance = 1; distance < group.size(); distance *= 2) {
        if (me + distance < group.size()) builder.send(group[me + distance], chunks, source);
        if (me >= distance) {
            const bool is_last_round = me < 2 * distance && me + 2 * distance >= group.size();
            const Place target = is_last_round ? to : scratch_buffers[source == scratch_buffers[0] ? 1 : 0];
            const Form sent = distance == 1 || me == distance ? from.form : Form::partial;
            builder.receive_reduce(group[me - distance], chunks, source, sent, target, Order::other_first);
            source = target;
        }
        builder.end_round();
    }
    if (source != to) reduce_alone(builder, chunks, source, to);
}

// Nobody sends or receives the data twice. All links are busy at once when there are many segments.
void chain_scan(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const int me = group.index();
    const bool is_last = me + 1 == group.size();
    Place prefix = from;
    if (me > 0) {
        prefix = is_last ? to : builder.new_scratch(Form::partial);
        const Form sent = me == 1 ? from.form : Form::partial;
        builder.receive_reduce(group[me - 1], chunks, from, sent, prefix, Order::other_first);
    }
    builder.end_round();
    if (!is_last) builder.send(group[me + 1], chunks, prefix);
    builder.end_round();
    if (prefix != to) reduce_alone(builder, chunks, prefix, to);
}

}  // namespace tutti::detail
