// A lane runs either one plain collective or one multi-step operation, which is written as a coroutine.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "collectives/engine/arguments.hpp"
#include "collectives/engine/membership.hpp"
#include "collectives/operations/coroutine.hpp"

namespace tutti::detail {

class Engine;
struct Envelope;
struct TransferError;

/// A lane, as the multi-step operation that is first on it sees it. One step at a time may be awaited.
class StepRunner {
public:
    struct [[nodiscard]] Step : std::suspend_always {
        void await_suspend(std::coroutine_handle<> awaiter) const { runner.begin_step(arguments, awaiter); }

        StepRunner& runner;
        const CollectiveArguments* arguments;
    };

    Step run(const CollectiveArguments& arguments) noexcept { return {{}, *this, &arguments}; }

    /// Lets the rank's other operations advance, which long local work would hold up.
    Step pause() noexcept { return {{}, *this, nullptr}; }

    virtual const Membership& membership() const noexcept = 0;

    /// For an operation that sends messages of its own, through an `Exchange`.
    virtual Engine& engine() const noexcept = 0;
    virtual const Envelope& envelope() const noexcept = 0;

    /// May destroy the operation's coroutine, so that must not be running.
    virtual void on_transfer_error(const TransferError& error) = 0;

protected:
    ~StepRunner() = default;

    virtual void begin_step(const CollectiveArguments* arguments, std::coroutine_handle<> awaiter) = 0;
};

/// An operation of several collectives, with local work between them. Its constructor checks the call, and copies what
/// it needs. Most operations override only `run`.
class MultiStepOperation {
public:
    virtual ~MultiStepOperation() = default;

    /// Is called when the operation is first on `lane`. All members run the same sequence of collectives, and at least
    /// one, which carries the signature, unless an earlier operation has compared that. An exception or a
    /// `TransferError` that escapes fails the set. If the set fails, the coroutine is destroyed where it waits.
    virtual Coroutine run(StepRunner& lane) = 0;

    /// Is called before the program's call returns. `envelope` stays where it is.
    virtual void begin(const Envelope& /*envelope*/) {}

    /// The set has failed. The operation is kept, and its future waits, for as long as it `holds_buffers`.
    virtual void stop() noexcept {}
    virtual bool holds_buffers() noexcept { return false; }

    /// If it waits for something that a thread can ask for without the engine lock, a function that asks and says
    /// whether that has come. The function owns what it uses.
    virtual std::function<bool()> outside_wait() const { return nullptr; }

    /// Adds the world ranks that it waits for outside its lane.
    virtual void list_peers(std::vector<int>& /*peers*/) const {}

    /// What it may be waiting for if it waits for no rank, in words.
    virtual std::string_view other_wait() const noexcept { return {}; }
};

}  // namespace tutti::detail
