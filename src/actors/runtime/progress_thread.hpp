#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "actors/runtime/progress.hpp"
#include "actors/runtime/uv.hpp"
#include "base/descriptor.hpp"
#include "control/coordinator_client.hpp"

namespace tutti::detail {

/// A rank's one thread of its own. It keeps the heartbeat, listens to the coordinator, makes the clock tick, drives the
/// engine when nobody else does, and passes jobs to libuv's worker threads. It takes no signals.
class ProgressThread {
public:
    /// It is called on the progress thread, with the engine lock held.
    class Listener {
    public:
        virtual void on_message(const Message& message) = 0;
        virtual void on_coordinator_lost(const Error& error) = 0;

    protected:
        ~Listener() = default;
    };

    class Job {
    public:
        /// On a worker thread.
        virtual void run() noexcept = 0;

        /// Afterwards, on the progress thread, with the engine lock held.
        virtual void on_run() noexcept = 0;

    protected:
        ~Job() = default;
    };

    /// `descriptors` are the transports'. Only a rank that `polls` can have watches that must be quick.
    ProgressThread(EngineLock& engine_lock, Progress& progress, CoordinatorClient& coordinator, Listener& listener,
                   std::span<const int> descriptors, std::chrono::milliseconds liveness, bool polls);

    /// Starts the thread. Apart from construction, so that the listener can be whole first.
    void start();

    /// Ends the thread. No job may be unfinished, and the caller must not hold the engine lock.
    ~ProgressThread();

    /// Makes it look at the engine now. Any thread may call these.
    void wake() noexcept { uv_async_send(wakeup_.get()); }
    void offload(Job& job);

private:
    struct Request;

    void on_wakeup() noexcept;
    void on_tick() noexcept;
    void on_poll_timer() noexcept;
    void on_heartbeat() noexcept;
    void on_coordinator() noexcept;
    Progress::Next background_turn(bool may_park) noexcept;
    void apply(Progress::Next next) noexcept;
    void watch_transports(bool watch) noexcept;
    void queue(Job& job);

    EngineLock& engine_lock_;
    Progress& progress_;
    CoordinatorClient& coordinator_;
    Listener& listener_;

    Descriptor poll_timer_;  // a timer that is finer than libuv's
    UvLoop uv_;
    UvHandle<uv_async_t> wakeup_;
    UvHandle<uv_timer_t> tick_;
    UvHandle<uv_timer_t> heartbeat_;
    UvHandle<uv_poll_t> poll_timer_poll_;
    UvHandle<uv_poll_t> coordinator_poll_;
    std::vector<UvHandle<uv_poll_t>> transport_polls_;
    bool watching_ = false;
    std::chrono::milliseconds period_{1};

    std::mutex jobs_mutex_;
    std::vector<Job*> jobs_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace tutti::detail
