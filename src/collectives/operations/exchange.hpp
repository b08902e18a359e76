// For a multi-step operation that must compute while its messages travel. A lane runs one step at a time, but an
// operation may have several coroutines, each of which awaits an exchange of its own.
#pragma once

#include <coroutine>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine/engine.hpp"
#include "collectives/operations/multi_step.hpp"

namespace tutti::detail {

/// Some sends and receives under the envelope of the lane's first operation. Awaiting it lets the rank's other work
/// advance, and then carries them out. If a transfer fails, the lane is told, and the wait never ends.
class Exchange final : TransferOwner, Resumable {
public:
    /// At most `most_transfers` may be added between two waits.
    Exchange(StepRunner& lane, std::size_t most_transfers);
    Exchange(const Exchange&) = delete;

    /// From then on no transfer touches its memory.
    ~Exchange();

    /// `peer` is a rank in the set. Both ends pass the same `step`, and the same `route`, which chooses the rail.
    struct Address {
        int peer;
        std::size_t step;
        std::size_t route;
    };

    void send(const Address& to, std::span<const std::byte> bytes) noexcept;
    void receive(const Address& from, std::span<std::byte> bytes) noexcept;

    /// Adds the world ranks with which a transfer is under way.
    void list_peers(std::vector<int>& peers) const;

    auto operator co_await() noexcept { return Awaiter{{}, *this}; }

private:
    struct Awaiter : std::suspend_always {
        void await_suspend(std::coroutine_handle<> awaiter) const noexcept { exchange.begin_wait(awaiter); }

        Exchange& exchange;
    };

    struct Entry : Transfer {
        Matcher* matcher = nullptr;
        bool is_send = false;
    };

    Entry& add(const Address& address, std::size_t bytes, bool is_send) noexcept;
    void begin_wait(std::coroutine_handle<> awaiter) noexcept;
    void on_finished(Transfer& transfer) noexcept override;
    void on_transfer_error(const TransferError& error) noexcept override;
    void resume() override;

    StepRunner& lane_;
    std::vector<Entry> transfers_;  // one that is under way has an owner
    std::size_t unposted_ = 0;
    std::size_t in_flight_ = 0;
    std::coroutine_handle<> awaiter_;
    std::optional<TransferError> error_;
};

}  // namespace tutti::detail
