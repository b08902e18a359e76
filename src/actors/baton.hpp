#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace tutti::detail {

/// The right to run a rank's engine and actors. It is a mutex whose holder can tell that another thread wants it, so a
/// thread may keep it while it spins.
class Baton {
public:
    void lock() {
        if (mutex_.try_lock()) return;
        contenders_.fetch_add(1, std::memory_order_relaxed);
        mutex_.lock();
        contenders_.fetch_sub(1, std::memory_order_relaxed);
    }

    bool try_lock() noexcept { return mutex_.try_lock(); }
    void unlock() noexcept { mutex_.unlock(); }

    bool is_wanted() const noexcept { return contenders_.load(std::memory_order_relaxed) > 0; }

    /// Lets a thread that wants the baton have it, and takes it back.
    void lend() {
        const int before = contenders_.load(std::memory_order_relaxed);
        unlock();
        for (int turn = 0; turn < 100 && contenders_.load(std::memory_order_relaxed) >= before; ++turn) {
            std::this_thread::yield();
        }
        lock();
    }

private:
    std::mutex mutex_;
    std::atomic<int> contenders_ = 0;
};

}  // namespace tutti::detail
