// Exchanges between members whose indices differ in one bit, which take a logarithmic number of rounds.
//
// They need a power of two. The *core* is the largest such number of members, from the first on. Each member past it is
// an *extra*: it sends its data to the core member `core size` places before it, and gets the result back.
//
// All of these pieces reduce every element by the same tree: extras first, then at distances 1, 2, 4 and so on, with
// the lower index on the left. Reproducible mode rests on that.
#include <array>
#include <bit>
#include <vector>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

Order lower_first(int me, int partner) noexcept { return me < partner ? Order::from_first : Order::other_first; }

/// The group in the order in which the core and the extras are taken from it. For a reduction in rank order, each extra
/// is the rank after its core member.
Group core_first(const Group& group) {
    if (!group.reduces_in_rank_order()) return group;
    const Group line = group.ascending();
    const int paired = 2 * (line.size() - static_cast<int>(std::bit_floor<unsigned>(line.size())));
    std::vector<int> ranks;
    for (int index = 0; index < line.size(); index += index < paired ? 2 : 1) ranks.push_back(line[index]);
    for (int index = 1; index < paired; index += 2) ranks.push_back(line[index]);
    return line.reordered(std::move(ranks));
}

class Core {
public:
    explicit Core(const Group& group) noexcept
        : group_(group), size_(static_cast<int>(std::bit_floor<unsigned>(group.size()))) {}

    int size() const noexcept { return size_; }
    bool includes_me() const noexcept { return group_.index() < size_; }

    /// Reduces each extra's `from` and its core member's into `partial`. Returns where this member's data now is.
    Place collect(ScheduleBuilder& builder, Chunks chunks, Place from, Place partial) const {
        const int me = group_.index();
        if (!includes_me()) builder.send(group_[me - size_], chunks, from);
        if (has_extra(me)) builder.receive_reduce(group_[me + size_], chunks, from, from.form, partial);
        builder.end_round();
        return has_extra(me) ? partial : from;
    }

    /// The form in which `collect` leaves the data of the member at `index`.
    Form collected_form(int index, Place from) const noexcept { return has_extra(index) ? Form::partial : from.form; }

    /// The chunks that the member at `index` owns after the halving at `distance`. The lower partner keeps the first
    /// half.
    Chunks owned(Chunks chunks, int index, int distance) const noexcept {
        int first = 0;
        for (int bit = 1; bit <= distance; bit *= 2) first += (index & bit) != 0 ? size_ / (2 * bit) : 0;
        return Partition(chunks, size_).parts(first, size_ / (2 * distance));
    }

    Chunks finally_owned(Chunks chunks, int index) const noexcept {
        return index < size_ ? owned(chunks, index, size_ / 2) : Chunks{};
    }

    /// Partners split the chunks that they own, until each core member has the result for its `finally_owned` in `to`.
    /// Neighbours, which are likeliest to share a host, swap the most.
    void halve(ScheduleBuilder& builder, Chunks chunks, Place from, Place to) const {
        const int me = group_.index();
        const Place partial = builder.new_scratch(Form::partial);
        Place source = collect(builder, chunks, from, partial);
        for (int distance = 1; includes_me() && distance < size_; distance *= 2) {
            const int partner = me ^ distance;
            const Form sent = distance == 1 ? collected_form(partner, from) : Form::partial;
            const Place target = 2 * distance == size_ ? to : partial;
            builder.send(group_[partner], owned(chunks, partner, distance), source);
            builder.receive_reduce(group_[partner], owned(chunks, me, distance), source, sent, target,
                                   lower_first(me, partner));
            builder.end_round();
            source = target;
        }
    }

    void return_to_extra(ScheduleBuilder& builder, Chunks chunks, Place place) const {
        const int me = group_.index();
        if (!includes_me()) builder.receive(group_[me - size_], chunks, place);
        if (has_extra(me)) builder.send(group_[me + size_], chunks, place);
        builder.end_round();
    }

private:
    bool has_extra(int index) const noexcept { return index + size_ < group_.size(); }

    const Group& group_;
    int size_;
};

}  // namespace

// Partners swap all that they have, and both compute the same reduction. Two scratch buffers alternate, since a round
// cannot write what it is sending.
void recursive_doubling_allreduce(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to) {
    const Group group = core_first(given);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    const std::array scratch_buffers{builder.new_scratch(Form::partial), builder.new_scratch(Form::partial)};
    Place source = core.collect(builder, chunks, from, scratch_buffers[0]);
    for (int distance = 1; core.includes_me() && distance < core.size(); distance *= 2) {
        const int partner = me ^ distance;
        const Form sent = distance == 1 ? core.collected_form(partner, from) : Form::partial;
        const Place target = 2 * distance == core.size() ? to : scratch_buffers[source == scratch_buffers[0] ? 1 : 0];
        builder.send(group[partner], chunks, source);
        builder.receive_reduce(group[partner], chunks, source, sent, target, lower_first(me, partner));
        builder.end_round();
        source = target;
    }
    core.return_to_extra(builder, chunks, to);
}

// The core members retrace the steps of their halving. Each sends less than twice the data, as in a ring.
void halving_doubling_allreduce(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to) {
    const Group group = core_first(given);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    core.halve(builder, chunks, from, to);
    for (int distance = core.size() / 2; core.includes_me() && distance > 0; distance /= 2) {
        const int partner = me ^ distance;
        builder.send(group[partner], core.owned(chunks, me, distance), to);
        builder.receive(group[partner], core.owned(chunks, partner, distance), to);
        builder.end_round();
    }
    core.return_to_extra(builder, chunks, to);
}

// With one chunk, the halving is a binomial tree.
void ordered_reduce(ScheduleBuilder& builder, const Group& given, int root, Chunks chunks, Place from, Place to) {
    const Group group = core_first(given);
    root = group.index_of(given[root]);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    const Place result = me == root ? to : builder.new_scratch(to.form);
    core.halve(builder, chunks, from, result);
    if (me != root) builder.send(group[root], core.finally_owned(chunks, me), result);
    for (int other = 0; me == root && other < core.size(); ++other) {
        if (other != me) builder.receive(group[other], core.finally_owned(chunks, other), to);
    }
    builder.end_round();
}

void ordered_reduce_scatter(ScheduleBuilder& builder, const Group& given, Chunks chunks, Place from, Place to) {
    const Group group = core_first(given);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    const Partition parts(chunks, group.size());
    const Place result = builder.new_scratch(to.form);
    core.halve(builder, chunks, from, result);
    const Chunks mine = core.finally_owned(chunks, me);
    const Chunks own_part = parts[given.index()];
    for (int other = 0; other < group.size(); ++other) {
        if (other != given.index()) builder.send(given[other], mine.shared_with(parts[other]), result);
        if (other != me) builder.receive(group[other], own_part.shared_with(core.finally_owned(chunks, other)), to);
    }
    copy_own(builder, mine.shared_with(own_part), result, to);
    builder.end_round();
}

}  // namespace tutti::detail
