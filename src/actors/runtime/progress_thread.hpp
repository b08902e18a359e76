#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "actors/runtime/scheduler.hpp"
#include "control/coordinator_client.hpp"

namespace tutti::detail {

/// The thread that keeps a rank alive while its program computes. It receives the coordinator's messages, asks for
/// ticks, and drives the engine when no other thread does. It blocks all signals.
class ProgressThread {
public:
    /// Starts the thread.
    ProgressThread(Scheduler& scheduler, RankState& rank_state, CoordinatorClient& coordinator, const Joined& joined);

    /// Ends the thread. The caller does not hold the engine lock.
    ~ProgressThread();

private:
    std::unique_lock<EngineLock> lock_engine() noexcept;
    void on_wakeup() noexcept;
    void on_tick() noexcept;
    void on_timer() noexcept;
    void on_coordinator() noexcept;
    Progress::Next background_turn(bool may_park) noexcept;
    void apply(Progress::Next next) noexcept;
    void watch_transports(bool watch) noexcept;
    void deliver(const Message& message);

    EngineLock& engine_lock_;
    Progress& progress_;
    CoordinatorClient& coordinator_;
    RankState& rank_state_;

    UvLoop uv_;
    UvHandle<uv_async_t> wakeup_;
    UvHandle<uv_timer_t> tick_;
    UvHandle<uv_async_t> messages_come_;
    UvHandle<uv_poll_t> timer_;
    std::vector<UvHandle<uv_poll_t>> transport_polls_;
    bool watching_ = false;
    bool is_polling_ = false;
    std::chrono::milliseconds period_{1};

    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace tutti::detail
