#include "actors/runtime/progress.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "base/control_groups.hpp"
#include "base/descriptor.hpp"
#include "base/poll_interval.hpp"

namespace tutti::detail {

namespace {

// Waking costs a thread some tens of microseconds, so a wait that ends in sleep is at most a few percent longer.
constexpr std::chrono::microseconds waiter_backoff{2000};
constexpr std::chrono::microseconds throttled_backoff{30};  // about the CPU time that a sleep costs

// The progress thread takes over at most this long after a call of medium size, unless more such calls put that off.
constexpr std::chrono::microseconds takeover_delay{1000};

// The progress thread shares its core with a caller that computes, so it hardly spins unless the caller sleeps.
constexpr std::chrono::microseconds backoff_beside_caller{5};
constexpr std::chrono::microseconds backoff_alone{100};
constexpr std::chrono::microseconds longest_turn{1000};

/// Whether the CPU quota is less than a core for each rank on the machine of `rank`, which are taken to share it.
bool is_throttled(std::span<const Locality> world, int rank) {
    const auto is_here = [&](const Locality& other) { return other.host >= 0 && other.machine == world[rank].machine; };
    const auto ranks = static_cast<double>(std::ranges::count_if(world, is_here));
    return cpu_quota().value_or(ranks) < ranks;
}

timespec timespec_of(std::chrono::nanoseconds duration) noexcept {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
    return {seconds.count(), (duration - seconds).count()};
}

}  // namespace

Progress::Progress(EngineLock& engine_lock, RankState& rank_state, const Joined& joined)
    : engine_lock_(engine_lock),
      rank_state_(rank_state),
      engine_(rank_state.engine()),
      connection_descriptors_(joined.connection_descriptors),
      oversubscribed_(joined.ranks[joined.rank].oversubscribed),
      // Under a small CPU quota, spinning uses up time that the awaited rank needs.
      spin_limit_(is_throttled(joined.ranks, joined.rank) ? throttled_backoff : waiter_backoff),
      backoff_(oversubscribed_                    ? Backoff::Core::shared
               : spin_limit_ == throttled_backoff ? Backoff::Core::borrowed
                                                  : Backoff::Core::owned,
               spin_limit_),
      thread_timer_(checked(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "make a timer")),
      notification_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd")),
      watched_{{notification_.get(), POLLIN, 0}} {
    if (joined.shm) watched_.push_back({joined.shm->descriptor(), POLLIN, 0});
    for (const auto& rail : joined.rails) watched_.push_back({rail->descriptor(), POLLIN, 0});
}

void Progress::launch(bool polls) {
    launched_lately_ = true;
    if (spinners_ == 0) backoff_.forget_wait();
    try {
        engine_.resume_ready();
    } catch (const std::exception& error) {
        rank_state_.halt(error);
    }
    // The last rank to call finds the others' data waiting. And calls that end at once must not starve the ticks.
    if ((polls && engine_.has_operations()) || tick_due_.load(std::memory_order_relaxed)) step();
    if (std::exchange(parked_, false)) return wake_thread();
    wake_thread_if_urgent();
    if (engine_.take_medium_start()) wake_thread_soon();
}

/// A caller that waits for each call keeps putting the timer off, at one system call for many of its own.
[[gnu::noinline]] void Progress::wake_thread_soon() noexcept {
    if (!engine_.has_operations() || engine_.has_pollers()) return;
    const Backoff::Clock::time_point now = Backoff::Clock::now();
    if (now - thread_timer_set_ < takeover_delay / 2) return;
    thread_timer_set_ = now;
    wake_thread_after(takeover_delay);
}

void Progress::wake_thread_after(std::chrono::nanoseconds delay) noexcept {
    const itimerspec once{{}, timespec_of(delay)};
    ::timerfd_settime(thread_timer_.get(), 0, &once, nullptr);
}

/// Returns how to spin next, or nothing if this thread may not sleep here. It may be woken for any other thread's
/// operation, so it spins only briefly, and only if something has come.
[[gnu::noinline]] std::optional<Backoff> Progress::sleep_on_transports(std::optional<std::chrono::nanoseconds> limit) {
    if (has_watching_waiter_ || !engine_.has_operations() || engine_.has_pollers()) return std::nullopt;
    if (rank_state_.halt_failure()) return std::nullopt;
    bool is_quiet = false;
    armed_ = true;
    rank_state_.attempt([&] { is_quiet = engine_.rails().arm(); });
    if (is_quiet) {
        constexpr std::chrono::nanoseconds none{};
        const timespec timeout = timespec_of(std::max(limit.value_or(none), none));
        has_watching_waiter_ = true;
        ++sleepers_;
        engine_lock_.unlock();
        ::ppoll(watched_.data(), watched_.size(), limit ? &timeout : nullptr, nullptr);
        engine_lock_.lock();
        --sleepers_;
        has_watching_waiter_ = false;
        if (eventfd_t count = 0; std::exchange(is_notified_, false)) ::eventfd_read(notification_.get(), &count);
    }
    if (std::exchange(armed_, false)) rank_state_.attempt([&] { engine_.rails().disarm(); });
    if (!step(true)) return backoff_up_to({});
    backoff_.on_progress();
    return backoff_up_to(backoff_alone);
}

[[gnu::noinline]] void Progress::poll_outside_wait(Completion& completion) noexcept {
    const Operation* const operation = completion.is_finished() ? nullptr : completion.operation();
    std::function<bool()> has_come;
    if (operation != nullptr && operation->steps)
        if_memory_allows([&] { has_come = operation->steps->outside_wait(); });
    for (Backoff backoff = backoff_up_to(spin_limit_); has_come && !completion.is_finished();) {
        engine_lock_.unlock();
        const bool is_over = has_come() || !backoff.pause();
        engine_lock_.lock();
        if (is_over) return;
        step();  // the peers may need this rank's other operations before they launch
    }
}

[[gnu::noinline]] void Progress::wake_sleepers() noexcept {
    changed_.notify_all();
    if (has_watching_waiter_ && !std::exchange(is_notified_, true)) ::eventfd_write(notification_.get(), 1);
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
    engine_.wake_deferred();
    rank_state_.on_tick(std::chrono::floor<RunTime>(RunClock::now() - start_));
}

[[gnu::cold, gnu::noinline]] bool Progress::step_traced(bool all_transports) {
    const TraceTime time = trace_now();
    const bool moved = engine_.step(all_transports);
    waits_.note(*engine_.recorder(), time, !moved && engine_.has_operations() && (spinners_ > 0 || has_sleepers()));
    return moved;
}

void Progress::hand_to_thread() noexcept {
    if (engine_.has_pollers()) quiet_since_ = Backoff::Clock::now() - spin_limit_;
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

    const Helpers::Pause pause(sleepers_ > 0 ? nullptr : engine_.helpers());  // the program may need its cores
    const auto end = Backoff::Clock::now() + longest_turn;
    bool moved = false;
    Backoff backoff = backoff_up_to(has_sleepers() ? backoff_alone : backoff_beside_caller);
    while (true) {
        if (step(!moved) || (has_sleepers() && engine_.wake_deferred())) {
            moved = true;
            backoff.on_progress();
            backoff_.on_progress();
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
    if (has_watching_waiter_) return Next::stand_by;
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
    return poll_interval_after(Backoff::Clock::now() - quiet_since_);
}

}  // namespace tutti::detail
