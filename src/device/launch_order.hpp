// The order in which a rank's operations get at its GPU. NCCL needs one order of launches on all ranks, across all
// communicators, and the only one that ranks have in common is that of the calls.
#pragma once

#include <cstdint>

#include "base/queue.hpp"
#include "device/backend.hpp"
#include "device/waits.hpp"

namespace tutti::detail::gpu {

class Ticket;

/// Gives one ticket at a time the turn: the right to launch, and to use the staging memory.
class Turns {
public:
    /// Whether a collective is unfinished that uses the GPU, or may yet.
    bool has_collectives() const noexcept;

private:
    friend Ticket;

    void advance() noexcept;

    Queue<Ticket> line_;
    Ticket* holder_ = nullptr;
    std::uint64_t issued_ = 0;
    std::uint64_t last_served_ = 0;
    std::size_t collectives_ = 0;  // claimed
    std::size_t served_ = 0;       // tickets that have had the turn, and still exist
};

/// A place in the line. Until it is claimed it holds up only the later collectives of its own set: a call with host
/// buffers does not know yet whether it needs the GPU.
class Ticket {
public:
    /// `set` is null for a message.
    Ticket(Turns& turns, Engine& engine, const void* set) noexcept;
    Ticket(const Ticket&) = delete;
    ~Ticket();

    /// Tickets are numbered from 1, in the order of their making.
    LaunchPosition position() const noexcept { return {number_, is_claimed_}; }

    bool has_turn() const noexcept { return turns_.holder_ == this; }

    void claim() noexcept;

    /// Claims it, if need be. Throws `Error` if it is too late for that.
    Coroutine await_turn();

    /// Leaves the line, with or without having had the turn.
    void pass_on() noexcept;

    Ticket* next = nullptr;

private:
    friend Turns;

    Turns& turns_;
    Bell bell_;
    const void* set_;
    std::uint64_t number_;
    bool is_claimed_ = false;
    bool is_in_line_ = true;
    bool is_served_ = false;
};

}  // namespace tutti::detail::gpu
