#include "actors/runtime/own_loop.hpp"

#include <mutex>
#include <utility>

namespace tutti::detail {

void OwnLoop::drive() {
    for (std::unique_lock hold(engine_lock_); !std::exchange(root_ended_, false); hold.lock()) {
        collect();
        hold.unlock();
        if (is_timer_due()) uv_run(uv_, UV_RUN_NOWAIT);
        resume_ready();
    }
}

/// Advances the engine. Waits, if no coroutine is ready, until one is or a timer is due.
void OwnLoop::collect() {
    const auto has_work = [&] { return !posted_.empty() || root_ended_ || is_timer_due(); };
    if (!ready_.empty() || is_timer_due()) {
        progress_.step();
    } else if (!progress_.spin(has_work) && !progress_.attend(has_work, [&] { return time_to_timer(); })) {
        asleep_ = true;
        progress_.begin_sleep();
        engine_lock_.unlock();
        uv_run(uv_, UV_RUN_ONCE);
        engine_lock_.lock();
        progress_.end_sleep();
        asleep_ = false;
    }
    take_posted();
}

std::optional<std::chrono::milliseconds> OwnLoop::time_to_timer() noexcept {
    if (timers_.empty()) return std::nullopt;
    return std::chrono::milliseconds(uv_backend_timeout(uv_));
}

bool OwnLoop::is_timer_due() noexcept {
    if (timers_.empty()) return false;
    uv_update_time(uv_);
    return uv_backend_timeout(uv_) == 0;
}

}  // namespace tutti::detail
