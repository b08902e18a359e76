#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "device/background_task.hpp"
#include "device/rank_device.hpp"

namespace tutti::detail::gpu {

/// Finds out, on one thread for the whole rank, when the program's streams are through with the buffers of calls.
class ReadinessWatcher : public std::enable_shared_from_this<ReadinessWatcher> {
public:
    /// It is watched until it is over, or until the watcher is its only owner.
    struct Watch {
        /// Throws if the device has failed.
        bool is_ready() const;

        std::vector<Readiness> readiness;
        std::exception_ptr error;
        std::atomic<bool> is_over = false;
    };

    ReadinessWatcher(std::shared_ptr<RankDevice> device, Jobs jobs) noexcept
        : device_(std::move(device)), jobs_(std::move(jobs)) {}

    /// It may be called under the engine lock.
    std::shared_ptr<const Watch> watch(std::vector<Readiness> readiness);

private:
    void watch_all() noexcept;
    bool poll(Watch& watch) noexcept;

    std::shared_ptr<RankDevice> device_;
    Jobs jobs_;
    std::mutex mutex_;  // is never held in a call of the device
    std::condition_variable changed_;
    std::list<std::shared_ptr<Watch>> fresh_;
    bool is_running_ = false;
};

}  // namespace tutti::detail::gpu
