#pragma once

#include "actors/sets/lane.hpp"

namespace tutti::detail {

/// Shows a set's operations in the rank's trace. It is called only on a rank that traces.
class SetTrace {
public:
    SetTrace(const Engine& engine, SetId id, const Membership& membership) noexcept
        : engine_(engine), id_(id), membership_(membership) {}

    /// `call` is the first operation of `lane`.
    void on_started(const Lane& lane, const Signature& call) const;
    void on_ended(Operation& operation) const;
    void on_refused(const Signature& call, std::uint64_t sequence, std::string_view error) const;

private:
    Recorder::Track begin(std::string_view group, const Signature& call, std::uint64_t sequence, Details details) const;

    const Engine& engine_;
    SetId id_;
    const Membership& membership_;
};

}  // namespace tutti::detail
