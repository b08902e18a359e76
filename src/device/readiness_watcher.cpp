#include "device/readiness_watcher.hpp"

#include <algorithm>

namespace tutti::detail::gpu {

bool ReadinessWatcher::Watch::is_ready() const {
    if (!is_over) return false;
    if (error) std::rethrow_exception(error);
    return true;
}

std::shared_ptr<const ReadinessWatcher::Watch> ReadinessWatcher::watch(std::vector<Readiness> readiness) {
    const auto made = std::make_shared<Watch>();
    made->readiness = std::move(readiness);
    const std::scoped_lock hold(mutex_);
    if (!is_running_) jobs_.start([self = shared_from_this()] { self->watch_all(); });
    is_running_ = true;
    fresh_.push_back(made);
    changed_.notify_one();
    return made;
}

void ReadinessWatcher::watch_all() noexcept {
    using Clock = std::chrono::steady_clock;
    std::list<std::shared_ptr<Watch>> watched;
    Clock::time_point last_change;
    std::unique_lock hold(mutex_);
    while (!watched.empty() || !fresh_.empty()) {
        bool has_changed = !fresh_.empty();
        watched.splice(watched.end(), fresh_);
        hold.unlock();
        has_changed |= watched.remove_if([&](const auto& one) { return one.use_count() == 1 || poll(*one); }) > 0;
        if (has_changed) last_change = Clock::now();
        hold.lock();
        if (!watched.empty() && fresh_.empty())
            changed_.wait_for(hold, poll_interval_after(Clock::now() - last_change));
    }
    is_running_ = false;
}

bool ReadinessWatcher::poll(Watch& watch) noexcept {
    try {
        const auto has_happened = [&](const Readiness& one) { return device_->device().has_happened(one.event()); };
        if (!std::ranges::all_of(watch.readiness, has_happened)) return false;
    } catch (...) {
        watch.error = std::current_exception();
    }
    return watch.is_over = true;
}

}  // namespace tutti::detail::gpu
