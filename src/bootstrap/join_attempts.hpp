#pragma once

#include <tutti/error.hpp>

#include <chrono>
#include <string>
#include <utility>

#include "base/run_clock.hpp"

namespace tutti::detail {

/// A rank may find the coordinator of an earlier job before its own has started. This decides whether and when the rank
/// tries again, with no socket and no clock.
class JoinAttempts {
public:
    JoinAttempts(int rank, std::chrono::milliseconds timeout, RunClock::time_point now) noexcept;

    int rank() const noexcept { return rank_; }
    std::chrono::milliseconds timeout() const noexcept { return timeout_; }
    std::chrono::milliseconds time_left(RunClock::time_point now) const noexcept;

    /// How long to wait before the next attempt.
    std::chrono::milliseconds next_pause() noexcept;

    /// Whether to try again after `error` has ended a request to join. `was_sent` is false if the connection ended
    /// before the request could leave, so that the coordinator had no way to say why.
    bool retries(const Error& error, bool was_sent);

    /// For a rank that was given the address. Throws `Errc::timeout` if an earlier job has kept it for all the time.
    void require_time(RunClock::time_point now) const;

    /// Why the last attempt has failed, or empty.
    const std::string& problem() const noexcept { return problem_; }
    void note_problem(std::string problem) noexcept { problem_ = std::move(problem); }

private:
    int rank_;
    std::chrono::milliseconds timeout_;
    RunClock::time_point deadline_;
    std::chrono::milliseconds pause_{};
    std::string problem_;
};

}  // namespace tutti::detail
