// The order in which a rank's operations get at its device. Kernels that wait for each other need one order of launches
// on all ranks, across all communicators, and the only one that ranks have in common is that of the calls.
#pragma once

#include <cstdint>

#include "base/queue.hpp"
#include "device/waits.hpp"

namespace tutti::detail::gpu {

class Turn;

/// There is one for each priority.
class LaunchOrder {
    friend Turn;

    Queue<Turn> queue_;
    std::uint64_t issued_ = 0;
};

/// An operation's place in a `LaunchOrder`. The first one may launch, and use the staging memory.
class Turn {
public:
    Turn(LaunchOrder& order, Engine& engine) noexcept : order_(order), notifier_(engine), number_(++order.issued_) {
        order.queue_.push(*this);
    }
    Turn(const Turn&) = delete;
    ~Turn() { release(); }

    /// Turns are numbered from 1, in the order of their making.
    std::uint64_t number() const noexcept { return number_; }

    bool has_come() const noexcept { return order_.queue_.front() == this; }

    Coroutine acquire() {
        while (!has_come()) co_await notifier_;
    }

    /// Leaves the queue, whether or not it has come.
    void release() noexcept {
        if (!std::exchange(is_queued_, false)) return;
        order_.queue_.remove(*this);
        if (!order_.queue_.empty()) order_.queue_.front()->notifier_.notify();
    }

    Turn* next = nullptr;

private:
    LaunchOrder& order_;
    Notifier notifier_;
    std::uint64_t number_;
    bool is_queued_ = true;
};

}  // namespace tutti::detail::gpu
