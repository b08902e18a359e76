// Reductions to any root in which every subtree is a run of adjacent members. The usual trees begin at the root and
// wrap round, which would put the last member to the left of the first.
#include <algorithm>
#include <optional>
#include <vector>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

/// This member's place in a tree over an ascending group.
struct RunNode {
    struct Child {
        int index;
        bool is_leaf;
    };

    std::optional<int> parent;
    std::vector<Child> children;  ///< Each one's run adjoins those of this member and the children before it.
};

void reduce_through(ScheduleBuilder& builder, const Group& line, const RunNode& node, Chunks chunks, Place from,
                    Place to) {
    if (line.size() == 1) return reduce_alone(builder, chunks, from, to);
    const Place partial = builder.new_scratch(Form::partial);
    Place source = from;
    for (const RunNode::Child& child : node.children) {
        const Place target = !node.parent && &child == &node.children.back() ? to : partial;
        builder.receive_reduce(line[child.index], chunks, source, child.is_leaf ? from.form : Form::partial, target,
                               child.index < line.index() ? Order::other_first : Order::from_first);
        source = target;
    }
    builder.end_round();
    if (node.parent) builder.send(line[*node.parent], chunks, source);
    builder.end_round();
}

}  // namespace

// A run is halved. Its head also heads the half that it is in, and the other half's first member sends to it.
void rank_order_tree_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const Group line = group.ascending();
    const int me = line.index();
    RunNode node;
    for (int first = 0, end = line.size(), head = line.index_of(group[0]); end - first > 1;) {
        const int middle = first + (end - first + 1) / 2;
        const int other_head = head < middle ? middle : first;
        const int other_size = head < middle ? end - middle : middle - first;
        if (me == head) node.children.push_back({other_head, other_size == 1});
        if (me == other_head) node.parent = head;
        if ((me < middle) != (head < middle)) head = other_head;
        (me < middle ? end : first) = middle;
    }
    std::ranges::reverse(node.children);
    reduce_through(builder, line, node, chunks, from, to);
}

// Two chains, which run from the two ends to the root.
void rank_order_chain_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    const Group line = group.ascending();
    const int me = line.index();
    const int root = line.index_of(group[0]);
    RunNode node;
    if (me <= root && me > 0) node.children.push_back({me - 1, me == 1});
    if (me >= root && me + 1 < line.size()) node.children.push_back({me + 1, me + 2 == line.size()});
    if (me != root) node.parent = me < root ? me + 1 : me - 1;
    reduce_through(builder, line, node, chunks, from, to);
}

}  // namespace tutti::detail
