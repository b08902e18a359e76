#pragma once

#include <exception>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "actors/sets/reconfiguration_calls.hpp"
#include "actors/sets/sets.hpp"

namespace tutti::detail {

/// All the logic of one rank, with no thread, socket or clock: it owns the engine and the sets, routes the
/// coordinator's messages to them, and judges broken connections. One thread uses it at a time. Its driver steps the
/// engine.
class RankState {
public:
    /// What they refer to outlives the rank state.
    struct Setup {
        int rank;
        std::span<const Locality> ranks;
        const Settings& settings;
        bool has_coordinator = true;
    };

    RankState(Driver& driver, const Rails::Transports& transports, const Setup& setup);

    Engine& engine() noexcept { return engine_; }
    RankContext& context() noexcept { return context_; }
    Sets& sets() noexcept { return sets_; }
    ReconfigurationCalls& reconfiguration_calls() noexcept { return reconfiguration_calls_; }

    /// Is due every few milliseconds while there are operations, and a few times a second otherwise.
    void on_tick(RunTime now);

    void on_message(const Message& message);
    void on_coordinator_lost(const Fault& fault);

    /// Something has thrown, so nothing that the rank was doing can be trusted. All its calls fail with `Errc::system`,
    /// now and later, and it drops out of the job. This needs no memory. The caller is outside the engine.
    void halt(const std::exception& cause) noexcept;

    /// Null unless the rank has halted. Its driver then calls `drain_halted` instead of stepping the engine.
    const std::shared_ptr<Failure>& halt_failure() const noexcept { return halt_failure_; }
    void drain_halted() noexcept { sets_.halt(halt_fault_, halt_failure_); }

    /// Calls `action` unless the rank has halted, and halts it if `action` throws.
    template <class Action>
    void attempt(Action action) noexcept try {
        if (!halt_failure_) action();
    } catch (const std::exception& error) {
        halt(error);
    }

    /// For a rank that an exception is unwinding.
    void abort_all();

    /// The program is ending with an exception. The ranks that miss this one will be told of `text`, unless it is
    /// empty.
    void note_exception(std::string_view text) noexcept;

    // Leaving, once the operations have ended: step the engine until `is_delivered()` or for `delivery_limit()`, call
    // `sign_off`, and wait for `has_signed_off()`.
    bool is_delivered();
    RunTime delivery_limit() const noexcept;

    /// Whether some rank has been too busy to take data since the last call. The limit then begins anew.
    bool has_seen_busy_peer() noexcept { return std::exchange(has_seen_busy_peer_, false); }

    void sign_off();

    /// How long to wait for the coordinator's answer. A take-over may come first, if the job has standbys.
    RunTime sign_off_limit(bool has_standbys) const noexcept;

    bool has_signed_off() const noexcept { return signed_off_; }

private:
    void on_gone(const Gone& gone);
    void watch_broken_connections();
    void ping();
    void ask_for_statuses();
    void tell_status();

    Engine engine_;
    RankContext context_;
    Sets sets_{context_};
    ReconfigurationCalls reconfiguration_calls_;
    std::vector<std::pair<Matcher::BrokenConnection, RunTime>> broken_connections_;  // and when each was noticed
    RunTime next_ping_{};
    Fault halt_fault_;  // says that memory is lacking, unless there has been another cause
    std::shared_ptr<Failure> out_of_memory_ = Failure::of(halt_fault_);
    std::shared_ptr<Failure> halt_failure_;
    std::string exception_;
    std::optional<RunTime> delivering_since_;
    bool has_seen_busy_peer_ = false;
    bool has_exception_ = false;
    bool has_coordinator_;
    bool signed_off_ = false;  // the coordinator has nothing more to say
};

}  // namespace tutti::detail
