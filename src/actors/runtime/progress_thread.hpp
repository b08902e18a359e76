#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "control/coordinator_client.hpp"
#include "actors/runtime/progress.hpp"
#include "actors/runtime/uv.hpp"
#include "base/descriptor.hpp"

namespace tutti::detail {

/// A rank's one thread of its own. It keeps the heartbeat, listens to the coordinator, makes the clock tick, drives the
/// engine when nobody else does, and passes jobs to libuv's worker threads. It takes no signals.
class Service {
public:
    /// It is called on the service thread, with the baton held.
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

        /// Afterwards, on the service thread, with the baton held.
        virtual void on_run() noexcept = 0;

    protected:
        ~Job() = default;
    };

    /// `descriptors` are the transports'. Only a rank that `polls` can have watches that must be quick.
    Service(Baton& baton, Progress& progress, Link& link, Listener& listener, std::span<const int> descriptors,
            std::chrono::milliseconds liveness, bool polls);

    /// Starts the thread. Apart from construction, so that the listener can be whole first.
    void start();

    /// Ends the thread. No job may be unfinished, and the caller must not hold the baton.
    ~Service();

    /// Makes it look at the engine now. Any thread may call these.
    void wake() noexcept { uv_async_send(bell_.get()); }
    void offload(Job& job);

private:
    struct Request;

    void on_bell() noexcept;
    void on_tick() noexcept;
    void on_alarm() noexcept;
    void on_heartbeat() noexcept;
    void on_link() noexcept;
    Progress::Next serve(bool may_park) noexcept;
    void follow(Progress::Next next) noexcept;
    void watch_transports(bool watch) noexcept;
    void queue(Job& job);

    Baton& baton_;
    Progress& progress_;
    Link& link_;
    Listener& listener_;

    Descriptor alarm_;  // a timer that is finer than libuv's
    UvLoop uv_;
    UvHandle<uv_async_t> bell_;
    UvHandle<uv_timer_t> tick_;
    UvHandle<uv_timer_t> heartbeat_;
    UvHandle<uv_poll_t> alarm_poll_;
    UvHandle<uv_poll_t> link_poll_;
    std::vector<UvHandle<uv_poll_t>> transport_polls_;
    bool watching_ = false;
    std::chrono::milliseconds period_{1};

    std::mutex jobs_mutex_;
    std::vector<Job*> jobs_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace tutti::detail
