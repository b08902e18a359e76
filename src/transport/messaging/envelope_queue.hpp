#pragma once

#include <cstdint>
#include <utility>

#include "base/queue.hpp"
#include "base/tree.hpp"
#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

/// Nodes that are looked up by their `envelope`, and linked through their members `next` and `in_tree`. It never
/// allocates.
///
/// There are usually few nodes, and the first is the one that is wanted, so they are kept in a plain queue. A search
/// that would go far into the queue moves the nodes to a tree instead.
template <class Node>
class EnvelopeQueue {
public:
    bool empty() const noexcept { return recent_.empty(); }

    /// Null if it is empty.
    Node* any() const noexcept { return recent_.front(); }

    void push(Node& node) noexcept { recent_.push(node); }

    /// The oldest node of this message, or null.
    Node* find(const Envelope& envelope) noexcept {
        Node* const first = recent_.front();
        if (first != nullptr && older_.empty() && first->envelope.same_message(envelope)) [[likely]]
            return first;
        return search(envelope.set, envelope.sequence, envelope.step);
    }

    /// Does nothing if `node` is neither here nor in another tree.
    void remove(Node& node) noexcept {
        if (&node != recent_.front() || !older_.empty()) [[unlikely]]
            return search_and_remove(node);
        recent_.pop();
    }

    /// `visit` may remove the node that it is given.
    template <class Visit>
    void for_each_of_set(std::uint64_t set, Visit visit) {
        find_recent([](const Node&) { return false; });
        for (auto next = older_.lower_bound({set, 0}); next != older_.end() && next->envelope.set == set;)
            visit(*next++);
        recent_.for_each([&](Node& node) {
            if (node.envelope.set == set) visit(node);
        });
    }

private:
    static constexpr int longest_search = 32;

    struct KeyOf {
        using type = std::pair<std::uint64_t, std::uint64_t>;

        static type of(const Envelope& envelope) noexcept {
            return {envelope.set, std::uint64_t{envelope.sequence} << 32 | envelope.step};
        }

        type operator()(const Node& node) const noexcept { return of(node.envelope); }
    };

    /// The first node of the queue that passes `test`. If that is far, all nodes but the last move to the tree first.
    template <class Test>
    Node* find_recent(Test test) noexcept {
        int passed = 0;
        Node* const found = recent_.find([&](const Node& node) { return test(node) || ++passed > longest_search; });
        if (passed <= longest_search) return found;
        while (recent_.front() != recent_.back()) older_.insert(recent_.pop());
        return recent_.find(test);
    }

    /// It takes the envelope's fields, so that a caller need not put the envelope in memory.
    [[gnu::noinline]] Node* search(std::uint64_t set, std::uint32_t sequence, std::uint32_t step) noexcept {
        const Envelope envelope{.set = set, .sequence = sequence, .step = step};
        const auto matches = [&](const Node& node) { return node.envelope.same_message(envelope); };
        Node* const recent = find_recent(matches);
        if (older_.empty()) return recent;
        const auto older = older_.lower_bound(KeyOf::of(envelope));
        return older != older_.end() && matches(*older) ? &*older : recent;
    }

    [[gnu::noinline]] void search_and_remove(Node& node) noexcept {
        if (!node.in_tree.is_linked() && find_recent([&](const Node& other) { return &other == &node; }) != nullptr)
            recent_.remove(node);
        node.in_tree.unlink();
        if (!recent_.empty() || older_.empty()) return;
        Node& last = *older_.rbegin();  // no node of its message is newer
        last.in_tree.unlink();
        recent_.push(last);
    }

    Queue<Node> recent_;  // is empty only if `older_` is
    Tree<Node, &Node::in_tree, KeyOf> older_;
};

}  // namespace tutti::detail
