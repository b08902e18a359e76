#pragma once

#include <tutti/future.hpp>

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/runtime/scheduler.hpp"

namespace tutti::detail {

/// A rank's calls of `start_in_background`. Its sets stay open until they have ended, and their errors are kept.
/// `left_out` is how many ranks its shrinks have left out so far.
class BackgroundJobs {
public:
    explicit BackgroundJobs(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

    Future<> start(const char* name, std::function<void()> work, std::size_t left_out);

    /// Returns once none runs. The engine lock is not held.
    void wait();

    /// The first error that no future has thrown and no loss explains, or null.
    std::shared_ptr<Failure> unseen_failure(std::size_t left_out);

private:
    struct Job;

    Scheduler& scheduler_;
    std::mutex mutex_;  // the engine lock is never taken under it
    std::condition_variable has_ended_;
    std::vector<std::shared_ptr<Job>> jobs_;  // that run or have failed
};

}  // namespace tutti::detail
