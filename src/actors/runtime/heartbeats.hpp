#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "control/coordinator_client.hpp"

namespace tutti::detail {

/// Sends a rank's heartbeats until it is destroyed. It has a thread of its own, because the progress thread runs the
/// program's combine and log sink, and waits for the engine lock, any of which may take long.
class Heartbeats {
public:
    /// `after_each` is called on that thread, and must not wait.
    Heartbeats(CoordinatorClient& coordinator, std::chrono::milliseconds period, std::function<void()> after_each)
        : thread_([&coordinator, period, after_each = std::move(after_each)](const std::stop_token& stop) {
              pthread_setname_np(pthread_self(), "tutti-heartbeat");
              std::mutex mutex;
              std::condition_variable_any stopped;
              std::unique_lock hold(mutex);
              do {
                  coordinator.send(Heartbeat{});
                  after_each();
              } while (!stopped.wait_for(hold, stop, period, [&] { return stop.stop_requested(); }));
          }) {}

private:
    std::jthread thread_;
};

}  // namespace tutti::detail
