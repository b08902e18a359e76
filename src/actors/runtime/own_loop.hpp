#pragma once

#include <chrono>
#include <optional>

#include "actors/runtime/loop.hpp"

namespace tutti::detail {

/// A loop that runs only inside `run`, on whichever thread calls that. It has no handles but tutti's, so it enters
/// libuv only to sleep or when a timer is due.
class OwnLoop final : UvLoop, public Loop {
public:
    explicit OwnLoop(Scheduler& scheduler) : Loop(scheduler, UvLoop::get()) {}

private:
    void drive() override;
    bool is_mine() const noexcept override { return !running_ || running() == this; }
    void on_timer() noexcept override { uv_stop(uv_); }  // or libuv 1.44 would go on to block

    void collect();
    std::optional<std::chrono::milliseconds> time_to_timer() noexcept;
    bool is_timer_due() noexcept;
};

}  // namespace tutti::detail
