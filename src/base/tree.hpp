#pragma once

#include <boost/intrusive/set.hpp>

namespace tutti::detail {

/// A node's place in a `Tree`. `unlink()` takes the node out, and does nothing if it is in no tree.
using TreeHook = boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// Nodes that it does not own, sorted by their keys, and those with equal keys in the order of their insertion. It
/// never allocates. `KeyOf` gives a node's key, which must not change in the tree, and names the key's `type`.
template <class Node, TreeHook Node::* Hook, class KeyOf>
using Tree =
    boost::intrusive::multiset<Node, boost::intrusive::member_hook<Node, TreeHook, Hook>,
                               boost::intrusive::key_of_value<KeyOf>, boost::intrusive::constant_time_size<false>>;

/// A `KeyOf` for a key that is one member of the node.
template <class Node, class Key, Key Node::* Member>
struct MemberKey {
    using type = Key;
    const Key& operator()(const Node& node) const noexcept { return node.*Member; }
};

}  // namespace tutti::detail
