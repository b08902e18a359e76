// Exchanges between members whose indices differ in one bit, which take a logarithmic number of rounds.
//
// They need a power of two. The *core* is the largest such number of members, from the first on. Each member past it is
// a *guest*: it hands its data to the core member `core size` places before it, and gets the result back.
#include <array>
#include <bit>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

class Core {
public:
    explicit Core(const Group& group) noexcept
        : group_(group), size_(static_cast<int>(std::bit_floor<unsigned>(group.size()))) {}

    int size() const noexcept { return size_; }
    bool includes_me() const noexcept { return group_.index() < size_; }

    /// Folds each guest's `from` and its core member's into `partial`. Returns where this member's data now is.
    Place collect(ScheduleBuilder& builder, Chunks chunks, Place from, Place partial) const {
        const int me = group_.index();
        if (!includes_me()) builder.send(group_[me - size_], chunks, from);
        if (has_guest(me)) builder.receive_reduce(group_[me + size_], chunks, from, from.form, partial);
        builder.end_round();
        return has_guest(me) ? partial : from;
    }

    /// The form in which `collect` leaves the data of the member at `index`.
    Form collected_form(int index, Place from) const noexcept { return has_guest(index) ? Form::partial : from.form; }

    void hand_back(ScheduleBuilder& builder, Chunks chunks, Place place) const {
        const int me = group_.index();
        if (!includes_me()) builder.receive(group_[me - size_], chunks, place);
        if (has_guest(me)) builder.send(group_[me + size_], chunks, place);
        builder.end_round();
    }

private:
    bool has_guest(int index) const noexcept { return index + size_ < group_.size(); }

    const Group& group_;
    int size_;
};

Order lower_first(int me, int partner) noexcept { return me < partner ? Order::from_first : Order::other_first; }

/// The aligned run of `count` parts, a power of two, that holds the part at `index`.
Chunks block_of(const Partition& parts, int index, int count) noexcept { return parts.parts(index & -count, count); }

}  // namespace

// Partners swap all that they have, and both compute the same fold. Two planes take turns, since a round cannot write
// what it is sending.
void recursive_doubling_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    const std::array planes{builder.new_plane(Form::partial), builder.new_plane(Form::partial)};
    Place source = core.collect(builder, chunks, from, planes[0]);
    for (int distance = 1; core.includes_me() && distance < core.size(); distance *= 2) {
        const int partner = me ^ distance;
        const Form sent = distance == 1 ? core.collected_form(partner, from) : Form::partial;
        const Place target = 2 * distance == core.size() ? to : planes[source == planes[0] ? 1 : 0];
        builder.send(group[partner], chunks, source);
        builder.receive_reduce(group[partner], chunks, source, sent, target, lower_first(me, partner));
        builder.end_round();
        source = target;
    }
    core.hand_back(builder, chunks, to);
}

// Partners split what they are in charge of, until each core member has the result for one part; then they retrace
// their steps. A core member sends its partners less than twice the data, as in a ring.
void halving_doubling_allreduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const int me = group.index();
    const Core core(group);
    const Partition parts(chunks, core.size());
    const Place partial = builder.new_plane(Form::partial);
    Place source = core.collect(builder, chunks, from, partial);
    for (int distance = core.size() / 2; core.includes_me() && distance > 0; distance /= 2) {
        const int partner = me ^ distance;
        const Form sent = 2 * distance == core.size() ? core.collected_form(partner, from) : Form::partial;
        const Place target = distance == 1 ? to : partial;
        builder.send(group[partner], block_of(parts, partner, distance), source);
        builder.receive_reduce(group[partner], block_of(parts, me, distance), source, sent, target,
                               lower_first(me, partner));
        builder.end_round();
        source = target;
    }
    for (int distance = 1; core.includes_me() && distance < core.size(); distance *= 2) {
        const int partner = me ^ distance;
        builder.send(group[partner], block_of(parts, me, distance), to);
        builder.receive(group[partner], block_of(parts, partner, distance), to);
        builder.end_round();
    }
    core.hand_back(builder, chunks, to);
}

}  // namespace tutti::detail
