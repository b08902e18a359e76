#pragma once

#include "collectives/engine/engine.hpp"
#include "collectives/engine/membership.hpp"
#include "collectives/operations/signature.hpp"
#include "control/messages.hpp"
#include "trace/recorder.hpp"

namespace tutti::detail {

/// Shows a set's operations in the rank's trace. It is called only on a rank that traces.
class SetTrace {
public:
    SetTrace(const Engine& engine, SetId id, const Membership& membership) noexcept
        : engine_(engine), id_(id), membership_(membership) {}

    /// Begins the slice of an operation that starts on `lane`.
    Recorder::Track on_started(const Signature& call, std::uint64_t sequence, std::size_t lane,
                               std::size_t bytes) const;

    /// Ends the slice of a receive, whose start may not have known the two.
    void on_received(Recorder::Track track, int sender, std::size_t bytes) const;
    void on_refused(const Signature& call, std::uint64_t sequence, std::string_view error) const;

private:
    Recorder::Track begin(std::string_view group, const Signature& call, std::uint64_t sequence, Details details) const;

    const Engine& engine_;
    SetId id_;
    const Membership& membership_;
};

}  // namespace tutti::detail
