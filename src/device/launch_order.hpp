// The order in which a rank's operations get at its GPU. NCCL needs one order of launches on all ranks, across all
// communicators, and the only one that ranks have in common is that of the calls.
#pragma once

#include <cstdint>

#include "base/queue.hpp"
#include "device/backend.hpp"
#include "device/waits.hpp"

namespace tutti::detail::gpu {

class LaunchRequest;

/// Grants one request at a time. Its holder may launch, and use the staging memory.
class LaunchOrder {
public:
    /// Whether a collective is unfinished that uses the GPU, or may yet.
    bool has_collectives() const noexcept;

private:
    friend LaunchRequest;

    void advance() noexcept;

    Queue<LaunchRequest> queue_;
    LaunchRequest* holder_ = nullptr;
    std::uint64_t issued_ = 0;
    std::uint64_t last_served_ = 0;
    std::size_t collectives_ = 0;  // claimed
    std::size_t served_ = 0;       // requests that have been granted, and still exist
};

/// An operation's place in the queue. Until it is claimed it holds up only the later collectives of its own set: a call
/// with host buffers does not know yet whether it needs the GPU.
class LaunchRequest {
public:
    /// `set` is null for a message.
    LaunchRequest(LaunchOrder& launch_order, Engine& engine, const void* set) noexcept;
    LaunchRequest(const LaunchRequest&) = delete;
    ~LaunchRequest();

    /// Requests are numbered from 1, in the order of their making.
    LaunchPosition position() const noexcept { return {number_, is_claimed_}; }

    bool is_granted() const noexcept { return launch_order_.holder_ == this; }

    void claim() noexcept;

    /// Claims it, if need be, and returns when it is granted. Throws `Error` if it is too late for that.
    Coroutine acquire();

    /// Leaves the queue, whether or not it was granted.
    void release() noexcept;

    LaunchRequest* next = nullptr;

private:
    friend LaunchOrder;

    LaunchOrder& launch_order_;
    Notifier notifier_;
    const void* set_;
    std::uint64_t number_;
    bool is_claimed_ = false;
    bool is_queued_ = true;
    bool is_served_ = false;
};

}  // namespace tutti::detail::gpu
