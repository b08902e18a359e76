#pragma once

#include <chrono>
#include <cstdint>

#include "actors/sets/completion.hpp"
#include "actors/sets/run_time.hpp"
#include "collectives/operations/procedure.hpp"
#include "collectives/operations/signature.hpp"
#include "device/device_operation.hpp"
#include "trace/recorder.hpp"
#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

class Handover;
class SetActor;

/// A call on a set, from its submission until its future lets go of it.
class Operation final : public Completion, public gpu::DeviceOperation::Owner {
public:
    /// Recycles one that this thread has released, so that a warm call allocates nothing.
    static Operation& make();

    void abort() override;
    void release() noexcept override;
    Operation* operation() noexcept override { return this; }
    void on_launched() noexcept override;

    CollectiveArguments arguments;         ///< The only one, or the procedure's current one.
    std::unique_ptr<Procedure> procedure;  ///< Null if there is one pass.
    std::unique_ptr<gpu::DeviceOperation>
        device_operation;           ///< Takes the procedure's place where device buffers may take part.
    Handover* handovers = nullptr;  ///< Those that wait for it, as a list.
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
