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

    /// For the progress thread alone. It gets the lock from the next `unlock`, however many other threads want it.
    [[gnu::noinline]] void lock_ahead_of_others() noexcept {
        if (try_lock()) return;
        ++contenders_;
        is_claimed_ = 1;
        if (try_lock()) is_claimed_ = 0;
        is_claimed_.wait(1);
        --contenders_;
    }

    bool try_lock() noexcept { return held_.exchange(1) == 0; }

    void unlock() noexcept {
        held_.store(0);
        if (contenders_.load() > 0) [[unlikely]]
            pass_on();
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

    /// Takes the lock back on behalf of a thread that has claimed it. If yet another thread is quicker, that one will.
    [[gnu::cold, gnu::noinline]] void pass_on() noexcept {
        while (is_claimed_ == 1 && try_lock()) {
            if (is_claimed_.exchange(0) == 1) return is_claimed_.notify_one();
            held_.store(0);
        }
        held_.notify_one();
    }

    std::atomic<int> held_ = 0;
    std::atomic<int> contenders_ = 0;
    std::atomic<int> is_claimed_ = 0;  // is cleared only under the lock
};

}  // namespace tutti::detail
