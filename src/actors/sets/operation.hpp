#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "actors/diagnostics/run_time.hpp"
#include "actors/sets/completion.hpp"
#include "base/deadline.hpp"
#include "base/queue.hpp"
#include "base/range_index.hpp"
#include "collectives/operations/multi_step.hpp"
#include "collectives/operations/signature.hpp"
#include "trace/recorder.hpp"
#include "transport/messaging/message_end.hpp"
#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

class Lane;
class PreparedCall;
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

    /// What only a send or a receive has.
    struct MessagePart : MessageEnd {
        explicit MessagePart(Operation& whole) noexcept : operation(whole) {}

        Operation& operation;
        Signature signature;      ///< A collective's is in its set's history.
        std::uint64_t entry = 0;  ///< In its set's log of messages.
        std::size_t row_bytes = 0;
        Receipt* receipt = nullptr;
        Sink* sink = nullptr;
        Lane* lane = nullptr;  ///< On which its bytes move, once it is paired.
        ListHook in_set;
        ListHook in_waits;
    };

    /// One of the program's buffers. Its `group` is the set of a collective, and null for a message.
    struct BufferUse : RangeIndex::Entry {
        Operation* operation = nullptr;
        ListHook in_recent;
        bool is_written = false;
        bool is_on_device = false;
    };

    /// For `BuffersInUse` alone.
    struct Buffers {
        std::span<BufferUse> uses;  ///< In `few` or in `many`.
        std::array<BufferUse, 2> few;
        std::vector<BufferUse> many;
    };

    /// Recycles one that this thread has released, so that a warm call allocates nothing.
    static Operation& make();

    void abort() override;
    bool cancel() override;
    void release() noexcept override;
    Operation* operation() noexcept override { return this; }

    /// Counts the bytes of the call's lists, and keeps its combine.
    void take_note_of(const Call::More& more) noexcept;

    bool is_message() const noexcept { return sequence == no_sequence; }
    bool waits_forever() const noexcept { return timeout == longest_timeout; }

    CollectiveArguments arguments;              ///< Of the plain collective, or of the current step.
    std::unique_ptr<MultiStepOperation> steps;  ///< Null for a plain collective.
    std::shared_ptr<void> combine;  ///< Goes with the future, since its destructor must not run under the engine lock.
    PreparedCall* prepared = nullptr;  ///< If it follows that one's plan.
    Queue<Follower> followers;
    const void* captured_stream = nullptr;  ///< If the call was captured into a graph.
    Envelope envelope;
    std::size_t bytes = 0;
    SetActor* set = nullptr;  ///< Valid until it has finished.
    std::uint64_t sequence = 0;
    std::chrono::milliseconds timeout{};
    RunTime since = unstamped;  ///< The first tick after the call.
    Operation* next = nullptr;
    Recorder::Track track = 0;
    bool waits_for_earlier = false;  ///< It starts only once the set's earlier collectives have ended, on all lanes.
    Buffers buffers;
    MessagePart message{*this};

    static constexpr RunTime unstamped = RunTime::max();

private:
    struct Spares;
    static thread_local Spares spares;
};

}  // namespace tutti::detail
