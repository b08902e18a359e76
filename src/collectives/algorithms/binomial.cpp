// Binomial trees. A member's parent is its distance from the root without the lowest set bit, so the depth is at most
// log2(size), and a subtree's members follow each other on the group's circle.
#include <algorithm>
#include <ranges>
#include <vector>

#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

/// `size` members, from `head` on. Indices wrap round.
struct Subtree {
    int head = 0;
    int size = 1;

    bool is_leaf() const noexcept { return size == 1; }

    /// The smallest first.
    std::vector<Subtree> children() const {
        std::vector<Subtree> subtrees;
        for (int distance = 1; distance < size; distance *= 2) {
            subtrees.push_back({head + distance, std::min(distance, size - distance)});
        }
        return subtrees;
    }
};

/// This member's position in the tree.
struct Node {
    Node(const Group& group, int root) : is_root(group.index() == root) {
        const int distance = wrap(group.index() - root, group.size());
        const int reach = is_root ? group.size() : distance & -distance;
        parent = group[group.index() - reach];
        own = {group.index(), std::min(reach, group.size() - distance)};
        children = own.children();
    }

    bool is_root;
    int parent;  ///< A rank in the set.
    Subtree own;
    std::vector<Subtree> children;
};

void send_parts(ScheduleBuilder& builder, int peer, const Partition& parts, Subtree owners, Place from) {
    for (const Chunks run : parts.arc(owners.head, owners.size)) builder.send(peer, run, from);
}

void receive_parts(ScheduleBuilder& builder, int peer, const Partition& parts, Subtree owners, Place to) {
    for (const Chunks run : parts.arc(owners.head, owners.size)) builder.receive(peer, run, to);
}

}  // namespace

// The largest subtree has the furthest to go, and is served first.
void binomial_broadcast(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place place) {
    const Node node(group, 0);
    if (!node.is_root) builder.receive(node.parent, chunks, place);
    builder.end_round();
    for (const Subtree child : std::views::reverse(node.children)) builder.send(group[child.head], chunks, place);
    builder.end_round();
}

// The smallest subtree is ready soonest, and is reduced first.
void binomial_reduce(ScheduleBuilder& builder, const Group& group, Chunks chunks, Place from, Place to) {
    if (group.reduces_in_rank_order()) return rank_order_tree_reduce(builder, group, chunks, from, to);
    if (group.size() == 1) return reduce_alone(builder, chunks, from, to);
    const Node node(group, 0);
    const Place partial = builder.new_scratch(Form::partial);
    Place source = from;
    for (const Subtree& child : node.children) {
        const Place target = node.is_root && &child == &node.children.back() ? to : partial;
        builder.receive_reduce(group[child.head], chunks, source, child.is_leaf() ? from.form : Form::partial, target);
        source = target;
    }
    builder.end_round();
    if (!node.is_root) builder.send(node.parent, chunks, source);
    builder.end_round();
}

void binomial_gather(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to) {
    const Node node(group, root);
    const Partition parts(chunks, group.size());
    const Place relay = node.own.is_leaf() ? from : builder.new_scratch(from.form);
    const Place gathered = node.is_root ? to : relay;
    for (const Subtree child : node.children) receive_parts(builder, group[child.head], parts, child, gathered);
    copy_own(builder, parts[group.index()], from, gathered);
    builder.end_round();
    if (!node.is_root) send_parts(builder, node.parent, parts, node.own, gathered);
    builder.end_round();
}

void binomial_scatter(ScheduleBuilder& builder, const Group& group, int root, Chunks chunks, Place from, Place to) {
    const Node node(group, root);
    const Partition parts(chunks, group.size());
    const Place relay = node.own.is_leaf() ? to : builder.new_scratch(to.form);
    const Place source = node.is_root ? from : relay;
    if (!node.is_root) receive_parts(builder, node.parent, parts, node.own, source);
    builder.end_round();
    for (const Subtree child : std::views::reverse(node.children)) {
        send_parts(builder, group[child.head], parts, child, source);
    }
    copy_own(builder, parts[group.index()], source, to);
    builder.end_round();
}

}  // namespace tutti::detail
