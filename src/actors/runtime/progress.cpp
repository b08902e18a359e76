#include "actors/runtime/progress.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

// From this size on, waking the progress thread costs little beside the operation. It finds smaller ones by its timer.
constexpr std::size_t large_bytes = 4 << 20;

// The progress thread shares its core with a caller that computes, so it hardly spins unless the caller sleeps.
constexpr std::chrono::microseconds backoff_beside_caller{5};
constexpr std::chrono::microseconds backoff_alone{100};
constexpr std::chrono::microseconds longest_turn{1000};

}  // namespace

void Progress::on_begun(std::size_t bytes) noexcept {
    ++operations_;
    if (bytes >= large_bytes) ++large_operations_;
    begun_lately_ = true;
}

void Progress::on_ended(std::size_t bytes) noexcept {
    --operations_;
    if (bytes >= large_bytes) --large_operations_;
}

void Progress::launch() {
    try {
        engine_.resume_ready();
    } catch (const std::exception& error) {
        owner_.on_engine_error(error);
    }
    if (has_operations()) step();  // the last rank to call finds the others' data waiting
    if (std::exchange(parked_, false)) return owner_.wake_progress_thread();
    wake_thread_if_urgent();
}

[[gnu::flatten, gnu::noinline]] bool Progress::step(bool all_transports) {
    try {
        if (tick_due_.load(std::memory_order_relaxed)) [[unlikely]] {
            tick_due_.store(false, std::memory_order_relaxed);
            owner_.on_tick();
            all_transports = true;  // a transport answers its peers only when it is polled
        }
        if (engine_.recorder() != nullptr) [[unlikely]]
            return step_traced(all_transports);
        return engine_.step(all_transports);
    } catch (const std::exception& error) {
        owner_.on_engine_error(error);
        return false;
    }
}

[[gnu::cold, gnu::noinline]] bool Progress::step_traced(bool all_transports) {
    const TraceTime time = trace_now();
    const bool moved = engine_.step(all_transports);
    waits_.note(*engine_.recorder(), time, !moved && has_operations() && spinners_ + sleepers_ > 0);
    return moved;
}

void Progress::begin_sleep() noexcept {
    ++sleepers_;
    if (engine_.has_pollers()) quiet_since_ = Backoff::Clock::now() - backoff_;
    if (has_operations() || engine_.rails().busy()) owner_.wake_progress_thread();
}

void Progress::wake_thread_if_urgent() noexcept {
    if (spinners_ > 0) return;
    const bool urgent =
        has_operations() ? large_operations_ > 0 || sleepers_ > 0 || engine_.is_urgent() : engine_.rails().busy();
    if (urgent) owner_.wake_progress_thread();
}

Progress::Next Progress::background_turn(bool may_park) {
    parked_ = false;
    if (spinners_ > 0) return Next::stand_by;
    if (std::exchange(armed_, false)) engine_.rails().disarm();

    const auto end = Backoff::Clock::now() + longest_turn;
    bool moved = false;
    for (Backoff backoff(oversubscribed_, sleepers_ > 0 ? std::min(backoff_alone, backoff_) : backoff_beside_caller);
         ;) {
        if (step(!moved)) {
            moved = true;
            backoff.reset();
        } else if (!moved || !has_operations() || !backoff.pause()) {
            break;
        }
        if (moved) quiet_since_ = end - longest_turn;
        if (engine_lock_.is_wanted() || Backoff::Clock::now() > end) return Next::continue_now;
    }
    armed_ = true;
    if (!engine_.rails().arm()) return Next::continue_now;
    if (engine_.has_pollers()) return Next::poll;
    quiet_since_ = end - longest_turn;
    if (may_park) parked_ = !std::exchange(begun_lately_, false) && !has_operations();
    return parked_ ? Next::park : Next::watch;
}

std::chrono::nanoseconds Progress::poll_interval() const noexcept {
    using namespace std::chrono_literals;
    return std::clamp<std::chrono::nanoseconds>((Backoff::Clock::now() - quiet_since_) / 32, 30us, 2ms);
}

}  // namespace tutti::detail
