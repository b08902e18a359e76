#pragma once

#include <thread>

#include "actors/runtime/loop.hpp"

namespace tutti::detail {

/// A loop that is one handle on the program's libuv loop. Each wake-up of that handle is a turn of bounded length,
/// after which the progress thread drives the engine and the program's other handles run.
class EmbeddedLoop final : public Loop {
public:
    EmbeddedLoop(Scheduler& scheduler, uv_loop_t* program_loop);
    ~EmbeddedLoop() override { unbind_from_thread(); }

private:
    void drive() override;
    bool is_mine() const noexcept override { return std::this_thread::get_id() == thread_; }
    bool is_running() const noexcept override { return running_ || in_turn_; }
    std::size_t awaiters() const noexcept override;
    void on_suspended() noexcept override { ask_for_turn(); }
    void on_timer() noexcept override { ask_for_turn(); }
    void on_wakeup() noexcept override;

    void ask_for_turn() noexcept;
    void keep_loop_alive(bool keep) noexcept;

    const std::thread::id thread_ = std::this_thread::get_id();
    bool in_turn_ = false;
    bool is_sleeper_ = false;  // between `Progress::begin_sleep` and `end_sleep`
};

}  // namespace tutti::detail
