#pragma once

#include <array>

#include "device/backend.hpp"
#include "device/background_task.hpp"
#include "device/launch_order.hpp"
#include "device/readiness_watcher.hpp"

namespace tutti::detail::gpu {

/// What a rank's sets share under the engine lock.
class DeviceContext final : public Backend {
public:
    DeviceContext(Engine& rank_engine, const std::shared_ptr<RankDevice>& own_device, Setup given)
        : engine(rank_engine),
          rank_device(*own_device),
          setup(given),
          readiness_watcher(std::make_shared<ReadinessWatcher>(own_device, jobs)) {}
    DeviceContext(const DeviceContext&) = delete;
    ~DeviceContext() override;

    std::unique_ptr<SetBackend> open_set(const Membership& membership) override;

    /// Messages have the highest priority to themselves.
    LaunchOrder& launch_order(Priority priority) noexcept { return launch_orders_[static_cast<std::size_t>(priority)]; }

    Engine& engine;
    RankDevice& rank_device;
    const Setup setup;
    const Jobs jobs;  ///< Those that belong to no operation.
    const std::shared_ptr<ReadinessWatcher> readiness_watcher;
    LaunchOrder copy_order;  ///< Of the rank's stream for copies, each of which takes a thread while it waits.

private:
    std::array<LaunchOrder, 3> launch_orders_;
};

}  // namespace tutti::detail::gpu
