#pragma once

#include <utility>

namespace tutti::detail {

/// A first-in, first-out list of nodes that it does not own, linked through their member `next`. It never allocates.
template <class Node>
class Queue {
public:
    Queue() = default;
    Queue(Queue&& other) noexcept
        : first_(std::exchange(other.first_, nullptr)), last_(std::exchange(other.last_, nullptr)) {}

    bool empty() const noexcept { return first_ == nullptr; }

    /// Null if the queue is empty.
    Node* front() const noexcept { return first_; }
    Node* back() const noexcept { return last_; }

    void push(Node& node) noexcept {
        node.next = nullptr;
        (last_ != nullptr ? last_->next : first_) = &node;
        last_ = &node;
    }

    Node& pop() noexcept {
        Node& node = *first_;
        first_ = node.next;
        if (first_ == nullptr) last_ = nullptr;
        return node;
    }

    /// Does nothing if `node` is not in the queue. The time grows with its distance from the front.
    void remove(Node& node) noexcept {
        Node* before = nullptr;
        for (Node* at = first_; at != nullptr; before = std::exchange(at, at->next)) {
            if (at != &node) continue;
            (before != nullptr ? before->next : first_) = node.next;
            if (last_ == &node) last_ = before;
            return;
        }
    }

    /// The first node for which `test` holds, or null. `test` may remove the node that it is given.
    template <class Test>
    Node* find(Test test) const {
        for (Node *at = first_, *after = nullptr; at != nullptr; at = after) {
            after = at->next;
            if (test(*at)) return at;
        }
        return nullptr;
    }

    /// `visit` may remove the node that it is given.
    template <class Visit>
    void for_each(Visit visit) const {
        find([&](Node& node) {
            visit(node);
            return false;
        });
    }

private:
    Node* first_ = nullptr;
    Node* last_ = nullptr;
};

}  // namespace tutti::detail
