#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

#include "actors/diagnostics/run_time.hpp"
#include "actors/sets/completion.hpp"
#include "base/queue.hpp"
#include "collectives/operations/multi_step.hpp"
#include "collectives/operations/signature.hpp"
#include "trace/recorder.hpp"
#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

class SetActor;

/// Beyond every horizon. It is also the sequence number of a send or a receive.
inline constexpr std::uint64_t no_sequence = std::numeric_limits<std::uint64_t>::max();

/// A call on a set, from its submission until its future lets go of it.
class Operation final : public Completion {
public:
    /// Finishes with the operation, and with its failure, unless it is taken out of `followers` before.
    struct Follower : Completion {
        explicit Follower(Operation& followed) noexcept : leader(followed) { scheduler = followed.scheduler; }
        void abort() override { leader.abort(); }

        Operation& leader;
        Follower* next = nullptr;
    };

    /// Recycles one that this thread has released, so that a warm call allocates nothing.
    static Operation& make();

    void abort() override;
    void release() noexcept override;
    Operation* operation() noexcept override { return this; }

    bool is_message() const noexcept { return sequence == no_sequence; }

    CollectiveArguments arguments;              ///< Of the plain collective, or of the current step.
    std::unique_ptr<MultiStepOperation> steps;  ///< Null for a plain collective.
    Queue<Follower> followers;
    Envelope envelope;
    std::size_t bytes = 0;
    SetActor* set = nullptr;  ///< Valid until it has finished.
    std::uint64_t sequence = 0;
    std::chrono::milliseconds timeout{};
    RunTime since = unstamped;  ///< The first tick after the call.
    Operation* next = nullptr;
    Recorder::Track track = 0;
    std::uint64_t entry = 0;  ///< Of a send or a receive, in its set's log of messages.
    Signature message;        ///< Of a send or a receive. A collective's is in its set's history.

    static constexpr RunTime unstamped = RunTime::max();

private:
    struct Spares;
    static thread_local Spares spares;
};

}  // namespace tutti::detail
