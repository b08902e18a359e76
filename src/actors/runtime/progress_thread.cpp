#include "actors/runtime/progress_thread.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

using std::chrono::milliseconds;

// The tick checks the deadlines, and finds small operations whose callers have gone to compute. Its period doubles
// whenever it finds none, so that it seldom disturbs a caller that waits for its own operations.
constexpr milliseconds shortest_period{1};
constexpr milliseconds longest_period{16};
constexpr milliseconds parked_period{1000};

constexpr milliseconds longest_deferral{1};

std::uint64_t in_uv_units(milliseconds duration) noexcept { return static_cast<std::uint64_t>(duration.count()); }

}  // namespace

ProgressThread::ProgressThread(Scheduler& scheduler, RankState& rank_state, CoordinatorClient& coordinator,
                               const Joined& joined)
    : engine_lock_(scheduler.engine_lock()),
      progress_(scheduler.progress()),
      coordinator_(coordinator),
      rank_state_(rank_state),
      wakeup_(open_handle(uv_async_init, uv_.get(), this, calls<ProgressThread, &ProgressThread::on_wakeup>)),
      tick_(open_handle(uv_timer_init, uv_.get(), this)) {
    progress_.set_thread_wakeup(wakeup_.get());
    if (joined.shm) transport_polls_.push_back(open_handle(uv_poll_init, uv_.get(), this, joined.shm->descriptor()));
    for (const auto& rail : joined.rails)
        transport_polls_.push_back(open_handle(uv_poll_init, uv_.get(), this, rail->descriptor()));
    timer_ = open_handle(uv_poll_init, uv_.get(), this, progress_.thread_timer());
    uv_poll_start(timer_.get(), UV_READABLE, calls<ProgressThread, &ProgressThread::on_timer>);
    messages_come_ =
        open_handle(uv_async_init, uv_.get(), this, calls<ProgressThread, &ProgressThread::on_coordinator>);
    for (const Message& message : coordinator.receive()) deliver(message);

    const SignalBlock block;  // the new thread inherits the mask
    thread_ = std::thread([this, identity = LogScope::current()] {
        const LogScope scope(identity);
        pthread_setname_np(pthread_self(), "tutti-progress");
        coordinator_.watch([this] { uv_async_send(messages_come_.get()); });
        on_coordinator();
        uv_run(uv_.get(), UV_RUN_DEFAULT);
        coordinator_.watch({});
    });
}

ProgressThread::~ProgressThread() {
    stopping_ = true;
    progress_.wake_thread();
    thread_.join();
}

std::unique_lock<EngineLock> ProgressThread::lock_engine() noexcept {
    engine_lock_.lock_ahead_of_others();
    return {engine_lock_, std::adopt_lock};
}

void ProgressThread::on_wakeup() noexcept {
    if (stopping_) return uv_stop(uv_.get());
    // Threads that are waiting for the engine lock go first, but there may always be some.
    for (const auto end = Backoff::Clock::now() + longest_deferral;
         engine_lock_.is_wanted() && Backoff::Clock::now() < end;)
        std::this_thread::yield();
    std::unique_lock hold = lock_engine();
    const Progress::Next next = background_turn(false);
    hold.unlock();
    apply(next);
}

void ProgressThread::on_tick() noexcept {
    const bool is_overdue = progress_.ask_for_tick();
    period_ = std::min(2 * period_, longest_period);
    Progress::Next next = Progress::Next::stand_by;
    if (const std::unique_lock hold = is_overdue ? lock_engine() : std::unique_lock(engine_lock_, std::try_to_lock)) {
        if (progress_.has_unattended_work()) period_ = shortest_period;
        next = background_turn(period_ == longest_period);
    }
    apply(next);
}

/// Unless it is time to poll, a thread that has the engine lock is in a call or a wait, and is left undisturbed.
void ProgressThread::on_timer() noexcept {
    std::uint64_t expirations = 0;
    if (::read(progress_.thread_timer(), &expirations, sizeof expirations) < 0) return;  // it has been put off
    if (is_polling_) return on_wakeup();
    std::unique_lock hold(engine_lock_, std::try_to_lock);
    if (!hold) return;
    const Progress::Next next = background_turn(false);
    hold.unlock();
    apply(next);
}

Progress::Next ProgressThread::background_turn(bool may_park) noexcept {
    const Progress::Next next = progress_.background_turn(may_park);
    is_polling_ = next == Progress::Next::poll;
    if (is_polling_) progress_.wake_thread_after(progress_.poll_interval());
    return next;
}

void ProgressThread::apply(Progress::Next next) noexcept {
    using enum Progress::Next;
    if (next == continue_now) progress_.wake_thread();
    if (next != continue_now) watch_transports(next != stand_by);
    // A running timer is left alone unless it is too slow, so that a stream of wake-ups cannot put off the tick.
    uv_update_time(uv_.get());
    const std::uint64_t period = in_uv_units(next == park ? parked_period : period_);
    if (uv_is_active(reinterpret_cast<uv_handle_t*>(tick_.get())) == 0 || uv_timer_get_due_in(tick_.get()) > period) {
        uv_timer_start(tick_.get(), calls<ProgressThread, &ProgressThread::on_tick>, period, 0);
    }
}

void ProgressThread::watch_transports(bool watch) noexcept {
    if (std::exchange(watching_, watch) == watch) return;
    for (const auto& poll : transport_polls_) {
        if (watch) {
            uv_poll_start(poll.get(), UV_READABLE, calls<ProgressThread, &ProgressThread::on_wakeup>);
        } else {
            uv_poll_stop(poll.get());
        }
    }
}

void ProgressThread::on_coordinator() noexcept try {
    for (const Message& message : coordinator_.receive()) {
        const std::unique_lock hold = lock_engine();
        deliver(message);
    }
    progress_.wake_thread();  // the messages may have made work for the engine
} catch (const std::exception& error) {
    const std::scoped_lock hold(engine_lock_);
    rank_state_.halt(error);
}

/// The engine lock is held.
void ProgressThread::deliver(const Message& message) {
    rank_state_.attempt([&] { rank_state_.on_message(message); });
    if (rank_state_.has_signed_off()) progress_.notify();
}

}  // namespace tutti::detail
