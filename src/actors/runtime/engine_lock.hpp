#pragma once

#include <atomic>
#include <thread>

#include "collectives/kernels/combiner.hpp"

namespace tutti::detail {

/// The one mutex that guards a rank's engine and actors. Its holder can tell that another thread wants it, so a thread
/// may keep it while it spins.
class EngineLock {
public:
    /// Throws `Error` in the program's combine, whose thread holds the lock already.
    void lock() {
        if (!try_lock()) [[unlikely]]
            contend();
    }

    bool try_lock() noexcept { return held_.exchange(1) == 0; }

    void unlock() noexcept {
        held_.store(0);
        if (contenders_.load() > 0) [[unlikely]]
            held_.notify_one();
    }

    bool is_wanted() const noexcept { return contenders_.load(std::memory_order_relaxed) > 0; }

    /// Lets a thread that wants the engine lock have it, and takes it back.
    [[gnu::cold, gnu::noinline]] void yield() noexcept {
        const int before = contenders_.load();
        unlock();
        for (int turn = 0; turn < 100 && contenders_.load() >= before; ++turn) std::this_thread::yield();
        lock();
    }

private:
    [[gnu::cold, gnu::noinline]] void contend() {
        refuse_inside_combine();
        ++contenders_;
        while (!try_lock()) held_.wait(1);
        --contenders_;
    }

    std::atomic<int> held_ = 0;
    std::atomic<int> contenders_ = 0;
};

}  // namespace tutti::detail
