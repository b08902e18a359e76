#pragma once

#include <chrono>
#include <cstdint>

#include "actors/completion.hpp"
#include "collectives/pass.hpp"

namespace tutti::detail {

class SetActor;

/// Time in which this process was running. Operations read it from the tick, never from the clock.
using RunTime = std::chrono::milliseconds;

/// A call on a set, from its submission until its future lets go of it.
class Operation final : public Completion {
public:
    /// Recycles one that this thread has released, so that a warm call allocates nothing.
    static Operation& make();

    void abort() override;
    void release() noexcept override;

    std::size_t bytes() const noexcept { return pass.count * pass.element_size; }

    Pass pass;
    SetActor* set = nullptr;  ///< Valid until it has finished.
    std::uint64_t sequence = 0;
    std::chrono::milliseconds timeout{};
    RunTime since = unstamped;  ///< The first tick after the call.
    Operation* next = nullptr;

    static constexpr RunTime unstamped = RunTime::max();

private:
    struct Spares;
    static thread_local Spares spares;
};

}  // namespace tutti::detail
