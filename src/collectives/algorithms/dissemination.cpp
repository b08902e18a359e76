#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {

// After the round at distance d, a member has heard, at first or second hand, from its 2d - 1 predecessors.
void dissemination_barrier(ScheduleBuilder& builder, const Group& group) {
    const Place inbox = builder.new_scratch(Form::element);
    for (int distance = 1; distance < group.size(); distance *= 2) {
        builder.send(group[group.index() + distance], token, input);
        builder.receive(group[group.index() - distance], token, inbox);
        builder.end_round();
    }
}

}  // namespace tutti::detail
