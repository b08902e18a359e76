#pragma once

#include "actors/sets/operation.hpp"

namespace tutti::detail {

/// The buffers of a rank's unfinished operations, on all its sets. Two operations *conflict* if one writes memory that
/// the other reads or writes. Collectives of one set can then take turns, since all members call them in one order. No
/// other operations have such an order, so the later call is refused.
class BuffersInUse {
public:
    /// For a call that has passed `prepare`, while other operations are unfinished. Returns whether it conflicts with
    /// collectives of its set that it can wait for, and throws `BadArgument` for any other conflict.
    bool check(const Call& call, Operation& operation);

    /// Whether an operation that reads and writes this memory would conflict with none.
    bool are_free(AddressRange read, AddressRange written) noexcept;

    /// For an operation that has passed `check`.
    void add(Operation& operation) noexcept;

    /// For an operation that finds no other unfinished. If this throws, nothing has changed.
    void add_alone(const Call& call, Operation& operation) {
        operation.buffers.uses = {};
        if (operation.steps) [[unlikely]]
            describe(call, operation);
        lone_ = &operation;
    }

    void remove(Operation& operation) noexcept {
        lone_ = nullptr;
        if (!operation.buffers.uses.empty()) [[unlikely]]
            remove_uses(operation);
    }

    /// A stream waits for `operation`, and so puts later operations with the same device buffers in order.
    void on_handed_over(Operation& operation) noexcept;

private:
    using Use = Operation::BufferUse;

    static void describe(const Call& call, Operation& operation);
    void remove_uses(Operation& operation) noexcept;
    void unlink(Use& use) noexcept;
    const Use* find_conflict(AddressRange range, bool is_written, const void* excepted) const noexcept;

    // The rank's only unfinished operation, if it has been alone since its call. Its buffers are linked only when
    // another call comes.
    Operation* lone_ = nullptr;

    // The latest few buffers are compared directly, so that an exchange does not pay for the indexes.
    List<Use, &Use::in_recent> recent_;
    int recent_count_ = 0;
    RangeIndex read_;
    RangeIndex written_;
};

}  // namespace tutti::detail
