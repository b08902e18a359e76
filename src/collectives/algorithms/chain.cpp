// Chains: the members stand in a line from the root, and nobody sends or receives the data twice. All links are busy at
// once when there are many segments.
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

void chain_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const int me = group.index();
    if (me > 0) builder.receive(group[me - 1], chunks, place);
    builder.end_round();
    if (me + 1 < group.size()) builder.send(group[me + 1], chunks, place);
    builder.end_round();
}

void chain_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.reduces_in_rank_order()) return rank_order_chain_reduce(builder, group, chunks, from, to);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Place partial = builder.new_scratch(Form::partial);
    const auto sent_by = [&](int member) { return member == group.size() - 1 ? from : partial; };
    if (me + 1 < group.size()) {
        builder.receive_reduce(group[me + 1], chunks, from, sent_by(me + 1).form, me == 0 ? to : partial);
    }
    builder.end_round();
    if (me > 0) builder.send(group[me - 1], chunks, sent_by(me));
    builder.end_round();
}

}  // namespace tutti::detail
