#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "actors/sets/wait_watcher.hpp"
#include "base/queue.hpp"
#include "collectives/engine/executor.hpp"

namespace tutti::detail {

class SetActor;

/// Runs operations one after another. A set has some for its collectives, and one for each large message under way.
class Lane final : Executor::Listener, Resumable, StepRunner {
public:
    /// What is known about the wait of the first operation.
    struct Stall {
        WaitWatcher watcher;
        std::optional<int> mismatching_peer{};  ///< Disagrees on the call; the coordinator is finding out how.
        std::optional<RunTime> mismatch_since{};
    };

    Lane(Engine& engine, const Membership& membership, int index, SetActor& set) noexcept
        : engine_(engine), membership_(membership), set_(set), executor_(engine, membership, index, *this) {}
    ~Lane() { engine_.withdraw(*this); }

    const Membership& membership() const noexcept override { return membership_; }
    const Queue<Operation>& operations() const noexcept { return operations_; }
    std::size_t index() const noexcept { return executor_.lane(); }
    bool is_idle() const noexcept { return operations_.empty(); }
    Operation& first() const noexcept { return *operations_.front(); }
    std::vector<int> awaited_peers() const;

    void push(Operation& operation);

    /// An idle lane's executor may plan a collective, or try it at once. `go_on` takes one that has not ended then.
    Executor& executor() noexcept { return executor_; }

    void go_on(Operation& operation) noexcept {
        operations_.push(operation);
        executor_.go_on();
    }

    /// Starts an operation that has waited for the other lanes, if they are through.
    void start_held() {
        if (is_held_) start_first();
    }

    /// Gives the operations that have come since the last call their `since`, and returns their earliest deadline.
    RunTime stamp(RunTime now) noexcept;

    /// Takes out the operations from sequence number `horizon` on. The lane touches their buffers no more.
    Queue<Operation> cut(std::uint64_t horizon) noexcept;

    std::optional<Stall> stall;

private:
    void on_collective_done() override;
    void on_collective_error(const TransferError& error) override;
    void resume() override;

    Engine& engine() const noexcept override { return engine_; }
    const Envelope& envelope() const noexcept override;
    void on_transfer_error(const TransferError& error) override;
    void begin_step(const CollectiveArguments* arguments, std::coroutine_handle<> awaiter) override;

    Coroutine run_steps();
    void start_steps();
    void start_first();
    void start_next();
    void end_first();

    Engine& engine_;
    const Membership& membership_;
    SetActor& set_;
    Queue<Operation> operations_;
    Coroutine steps_;                  // of the first operation; the executor may use memory in its frame
    std::coroutine_handle<> awaiter_;  // of the current step
    std::exception_ptr error_;         // with which the steps have ended
    Executor executor_;
    bool is_held_ = false;
    Operation* last_stamped_ = nullptr;  // is valid only while the first operation is before `stamped_end_`
    std::uint64_t stamped_end_ = 0;      // a sequence number
};

}  // namespace tutti::detail
