#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "actors/diagnostics/peer_statuses.hpp"
#include "actors/sets/buffers_in_use.hpp"
#include "actors/sets/operation.hpp"
#include "actors/sets/prepared_calls.hpp"
#include "actors/sets/tick_schedule.hpp"
#include "base/deadline.hpp"
#include "base/out_of_memory.hpp"
#include "bootstrap/joining/locality.hpp"
#include "bootstrap/settings.hpp"
#include "control/messages.hpp"
#include "device/backend.hpp"

namespace tutti::detail {

/// What runs a rank's logic: the process with its threads and sockets, or a simulation.
class Driver {
public:
    virtual void tell_coordinator(const Message& message) noexcept = 0;

    /// Tells the future, or whoever waits for it.
    virtual void finish(Completion& completion) noexcept = 0;

    /// Fills in the locality of the set's replacements, and connects the engine to them.
    virtual void connect_newcomers(const Reconfigured& admission) = 0;

    /// The rank has halted, and the others are to count it as lost. This must need no memory.
    virtual void on_halted() noexcept {}

protected:
    ~Driver() = default;
};

/// What all the sets of a rank share.
struct RankContext {
    /// This rank's view of a set of these world ranks.
    Membership membership_of(std::vector<int> members) const {
        return view_of_set(std::move(members), rank, ranks, settings);
    }

    RunTime timeout_of(const Call& call) const noexcept {
        return call.timeout.count() > 0 ? std::min(call.timeout, longest_timeout) : settings.timeout;
    }

    /// Ends a call's slice in the trace. `failure` may be null.
    [[gnu::cold, gnu::noinline]] void end_track(Recorder::Track& track, const Failure* failure) const noexcept {
        Details details;
        if (failure != nullptr) if_memory_allows([&] { details = Details().add("error", failure->text()); });
        engine.recorder()->end(std::exchange(track, 0), details);
    }

    Driver& driver;
    const Settings& settings;
    Engine& engine;
    int rank;
    std::span<const Locality> ranks;

    std::unique_ptr<gpu::Backend> devices{};  ///< Null in a simulation, which has no device buffers.
    RunTime now{};                            ///< As of the last tick.
    std::uint64_t calls = 0;                  ///< On all sets.
    std::map<int, Gone> departures{};         ///< The ranks that are no longer in the job. `begun` is sorted.
    PeerStatuses statuses{};
    TickSchedule<SetActor> ticks{};
    BuffersInUse buffers{};
    PreparedCalls prepared{};
    std::uint64_t sets_made = 0;
    bool is_order_due = false;  ///< The coordinator is to compare the ranks' launch orders.
};

}  // namespace tutti::detail
