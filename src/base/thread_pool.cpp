#include "base/thread_pool.hpp"

#include <tutti/error.hpp>

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/signal_block.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

struct PoolJob {
    const char* name = nullptr;
    std::unique_ptr<Work> work;
};

/// It has nothing to destroy, so its threads may use it while the process exits.
class ThreadPool {
public:
    void run(PoolJob job) {
        if (give_to_idle(job)) return;
        const char* const name = job.name;
        try {
            const SignalBlock block;
            std::thread([this, first = std::move(job)]() mutable { serve(std::move(first)); }).detach();
        } catch (const std::system_error& error) {
            throw Error(Errc::system, fmt::format("cannot start the thread {}: {}; see `ulimit -u` and `ulimit -v`",
                                                  name, error.what()));
        }
    }

private:
    struct Idle {
        Idle* below = nullptr;
        Idle* above = nullptr;
        std::condition_variable has_job;
        PoolJob job;
    };

    static constexpr std::chrono::seconds longest_idle{1};

    /// The thread that came back last goes first, so that those which are not needed can end.
    bool give_to_idle(PoolJob& job) {
        const std::scoped_lock hold(mutex_);
        if (top_ == nullptr) return false;
        Idle& idle = *top_;
        remove(idle);
        idle.job = std::move(job);
        idle.has_job.notify_one();
        return true;
    }

    void serve(PoolJob job) noexcept {
        for (const char* name = nullptr; job.work; job = await_job()) {
            if (std::exchange(name, job.name) != job.name) pthread_setname_np(pthread_self(), name);
            const SignalBlock restores_mask;  // which the program's function may change
            job.work->run();
            job.work.reset();
        }
    }

    /// The result is empty if this thread should end.
    PoolJob await_job() {
        Idle idle;
        std::unique_lock hold(mutex_);
        idle.below = std::exchange(top_, &idle);
        if (idle.below != nullptr) idle.below->above = &idle;
        if (!idle.has_job.wait_for(hold, longest_idle, [&] { return idle.job.work != nullptr; })) remove(idle);
        return std::move(idle.job);
    }

    void remove(const Idle& idle) noexcept {
        (idle.above != nullptr ? idle.above->below : top_) = idle.below;
        if (idle.below != nullptr) idle.below->above = idle.above;
    }

    std::mutex mutex_;
    Idle* top_ = nullptr;
};

constinit ThreadPool thread_pool;

[[gnu::constructor]] void empty_pool_in_children() {
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&thread_pool); });
}

}  // namespace

void run_in_pool(const char* name, std::unique_ptr<Work> job) { thread_pool.run({name, std::move(job)}); }

}  // namespace tutti::detail
