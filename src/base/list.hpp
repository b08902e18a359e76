#pragma once

#include <boost/intrusive/list.hpp>

namespace tutti::detail {

/// A node's place in a `List`. `unlink()` takes the node out in constant time, and does nothing if it is in no list.
using ListHook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// A doubly linked list of nodes that it does not own.
template <class Node, ListHook Node::* Hook = &Node::hook>
using List = boost::intrusive::list<Node, boost::intrusive::member_hook<Node, ListHook, Hook>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace tutti::detail
