#include "actors/runtime/progress.hpp"

#include <algorithm>

#include "actors/runtime/cpu_quota.hpp"
#include "base/descriptor.hpp"

namespace tutti::detail {

namespace {

// The progress thread shares its core with a caller that computes, so it hardly spins unless the caller sleeps.
constexpr std::chrono::microseconds backoff_beside_caller{5};
constexpr std::chrono::microseconds backoff_alone{100};
constexpr std::chrono::microseconds longest_turn{1000};

}  // namespace

Progress::Progress(EngineLock& engine_lock, RankState& rank_state, const Joined& joined)
    : engine_lock_(engine_lock),
      rank_state_(rank_state),
      engine_(rank_state.engine()),
      connection_descriptors_(joined.connection_descriptors),
      oversubscribed_(joined.ranks[joined.rank].oversubscribed),
      // Under a small CPU quota, spinning uses up time that the awaited rank needs.
      backoff_(is_throttled(joined.ranks, joined.rank) ? throttled_backoff : waiter_backoff) {}

void Progress::launch() {
    launched_lately_ = true;
    try {
        engine_.resume_ready();
    } catch (const std::exception& error) {
        rank_state_.halt(error);
    }
    if (engine_.has_operations()) step();  // the last rank to call finds the others' data waiting
    if (std::exchange(parked_, false)) return wake_thread();
    wake_thread_if_urgent();
}

[[gnu::flatten, gnu::noinline]] bool Progress::step(bool all_transports) {
    try {
        if (tick_due_.load(std::memory_order_relaxed)) [[unlikely]] {
            if (rank_state_.halt_failure()) return step_halted();
            tick_due_.store(false, std::memory_order_relaxed);
            tick();
            all_transports = true;  // a transport answers its peers only when it is polled
        }
        if (engine_.recorder() != nullptr) [[unlikely]]
            return step_traced(all_transports);
        return engine_.step(all_transports);
    } catch (const std::exception& error) {
        rank_state_.halt(error);
        return false;
    }
}

void Progress::on_halted() noexcept {
    ask_for_tick();  // which stays due, so that a healthy step need not test anything else
    notify();
}

[[gnu::cold, gnu::noinline]] bool Progress::step_halted() noexcept {
    if (engine_.has_operations()) rank_state_.drain_halted();
    return false;
}

[[gnu::cold, gnu::noinline]] void Progress::tick() {
    const LogScope scope(log_identity_);
    const unsigned shortages = ucx_descriptor_shortages();
    if (std::exchange(descriptor_shortages_, shortages) != shortages && connection_descriptors_ > 0) {
        const int rank = rank_state_.context().rank;
        const std::size_t need = descriptor_limit() + connection_descriptors_;
        rank_state_.sets().fail_all({Errc::system, descriptor_shortage(fmt::format("rank {}", rank), need), {rank}});
    }
    rank_state_.on_tick(std::chrono::floor<RunTime>(RunClock::now() - start_));
}

[[gnu::cold, gnu::noinline]] bool Progress::step_traced(bool all_transports) {
    const TraceTime time = trace_now();
    const bool moved = engine_.step(all_transports);
    waits_.note(*engine_.recorder(), time, !moved && engine_.has_operations() && (spinners_ > 0 || has_sleepers()));
    return moved;
}

void Progress::hand_to_thread() noexcept {
    if (engine_.has_pollers()) quiet_since_ = Backoff::Clock::now() - backoff_;
    if (engine_.has_operations() || engine_.rails().busy()) wake_thread();
}

void Progress::begin_sleep() noexcept {
    ++sleepers_;
    hand_to_thread();
}

void Progress::wake_thread_if_urgent() noexcept {
    if (spinners_ > 0) return;
    const bool urgent = engine_.has_operations() ? has_sleepers() || engine_.is_urgent() : engine_.rails().busy();
    if (urgent) wake_thread();
}

Progress::Next Progress::background_turn(bool may_park) noexcept try {
    parked_ = false;
    if (spinners_ > 0) {
        if (tick_due_.load(std::memory_order_relaxed)) step();  // the spinners may wait long for the lock
        return Next::stand_by;
    }
    if (std::exchange(armed_, false)) engine_.rails().disarm();

    const auto end = Backoff::Clock::now() + longest_turn;
    bool moved = false;
    for (Backoff backoff(oversubscribed_, has_sleepers() ? std::min(backoff_alone, backoff_) : backoff_beside_caller);
         ;) {
        if (step(!moved)) {
            moved = true;
            backoff.reset();
        } else if (!moved || !engine_.has_operations() || !backoff.pause()) {
            break;
        }
        if (moved) quiet_since_ = end - longest_turn;
        if (engine_lock_.is_wanted() || Backoff::Clock::now() > end) return Next::continue_now;
    }
    if (rank_state_.halt_failure()) return Next::stand_by;
    armed_ = true;
    if (!engine_.rails().arm()) return Next::continue_now;
    if (engine_.has_pollers()) return Next::poll;
    quiet_since_ = end - longest_turn;
    if (may_park) {
        parked_ = !std::exchange(launched_lately_, false) && !engine_.has_operations() &&
                  rank_state_.reconfiguration_calls().is_idle();
    }
    return parked_ ? Next::park : Next::sleep;
} catch (const std::exception& error) {
    rank_state_.halt(error);
    return Next::stand_by;
}

std::chrono::nanoseconds Progress::poll_interval() const noexcept {
    using namespace std::chrono_literals;
    return std::clamp<std::chrono::nanoseconds>((Backoff::Clock::now() - quiet_since_) / 32, 30us, 2ms);
}

}  // namespace tutti::detail
