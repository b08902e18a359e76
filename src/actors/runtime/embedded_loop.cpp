#include "actors/runtime/embedded_loop.hpp"

#include <mutex>
#include <utility>

namespace tutti::detail {

namespace {

// A turn costs the program's loop about a microsecond.
constexpr std::chrono::microseconds embedded_turn{200};

// The program's handles count as one suspended coroutine, so no awaiter ever spins or skips the queue.
constexpr std::size_t other_handles = 1;

}  // namespace

EmbeddedLoop::EmbeddedLoop(Scheduler& scheduler, uv_loop_t* program_loop) : Loop(scheduler, program_loop) {
    suspended_ = other_handles;
    asleep_ = true;
    keep_loop_alive(false);
    bind_to_thread();
}

void EmbeddedLoop::drive() {
    for (std::unique_lock hold(engine_lock_); !std::exchange(root_ended_, false); hold.lock()) {
        hold.unlock();
        keep_loop_alive(true);
        uv_run(uv_, UV_RUN_ONCE);
    }
}

std::size_t EmbeddedLoop::awaiters() const noexcept { return suspended_ - other_handles; }

void EmbeddedLoop::on_wakeup() noexcept {
    if (std::exchange(in_turn_, true)) return;  // a coroutine has called `uv_run` on the program's loop
    const Running running(*this);
    const auto end = Backoff::Clock::now() + embedded_turn;
    std::unique_lock hold(engine_lock_);
    asleep_ = false;
    if (std::exchange(is_sleeper_, false)) progress_.end_sleep();
    while (true) {
        if (!ready_.empty()) {
            progress_.step();
        } else if (suspended_ > other_handles) {
            progress_.spin_briefly([&] { return !posted_.empty(); });
        }
        take_posted();
        if (ready_.empty()) break;
        hold.unlock();
        resume_ready();
        hold.lock();
        if (Backoff::Clock::now() > end) break;
    }
    in_turn_ = false;
    asleep_ = true;
    keep_loop_alive(suspended_ > other_handles || !detached_.empty());
    if (!ready_.empty() || !posted_.empty()) return ask_for_turn();
    is_sleeper_ = suspended_ > other_handles;
    if (is_sleeper_) progress_.begin_sleep();
}

void EmbeddedLoop::ask_for_turn() noexcept {
    if (in_turn_) return;
    keep_loop_alive(true);
    uv_async_send(wakeup_.get());
}

void EmbeddedLoop::keep_loop_alive(bool keep) noexcept {
    (keep ? uv_ref : uv_unref)(reinterpret_cast<uv_handle_t*>(wakeup_.get()));
}

}  // namespace tutti::detail
