#include "bootstrap/join_attempts.hpp"

#include <algorithm>

#include "base/deadline.hpp"
#include "base/text.hpp"

namespace tutti::detail {

JoinAttempts::JoinAttempts(int rank, std::chrono::milliseconds timeout, RunClock::time_point now) noexcept
    : rank_(rank), timeout_(timeout), deadline_(now + std::min(timeout, longest_timeout)) {}

std::chrono::milliseconds JoinAttempts::time_left(RunClock::time_point now) const noexcept {
    return std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline_ - now, RunClock::duration()));
}

std::chrono::milliseconds JoinAttempts::next_pause() noexcept {
    using std::chrono::milliseconds;
    return std::exchange(pause_, std::min(pause_ + pause_ / 4 + milliseconds(1), milliseconds(200)));
}

bool JoinAttempts::retries(const Error& error, bool was_sent) {
    const bool has_closed = error.code() == Errc::closed || (error.code() == Errc::peer_lost && !was_sent);
    if (!has_closed || rank_ == 0) return false;
    problem_ = error.what();
    return true;
}

void JoinAttempts::require_time(RunClock::time_point now) const {
    if (problem_.empty() || time_left(now).count() > 0) return;
    throw Error(Errc::timeout,
                fmt::format("cannot join the job: rank 0 did not start within {}; the coordinator at its address was "
                            "an earlier job's ({})",
                            duration_text(timeout_), problem_),
                {0});
}

}  // namespace tutti::detail
