#pragma once

#include <utility>

#include "base/queue.hpp"
#include "collectives/block_pool.hpp"
#include "collectives/rails.hpp"

namespace tutti::detail {

/// Work that the engine resumes, a bounded piece at a time.
class Resumable {
public:
    virtual void resume() = 0;

    Resumable* next = nullptr;
    bool is_ready = false;

protected:
    ~Resumable() = default;
};

/// What all of a rank's operations share. It knows no loop, thread or clock, and has one user at a time.
class Engine {
public:
    explicit Engine(const Rails::Transports& transports) : rails_(transports, pool_) {}

    Rails& rails() noexcept { return rails_; }
    BlockPool& pool() noexcept { return pool_; }

    void make_ready(Resumable& work) noexcept {
        if (!std::exchange(work.is_ready, true)) ready_.push(work);
    }

    void withdraw(Resumable& work) noexcept {
        if (std::exchange(work.is_ready, false)) ready_.remove(work);
    }

    /// Resumes what is ready now, but not what becomes ready meanwhile. Returns false if there was nothing.
    bool resume_ready() {
        if (ready_.empty()) return false;
        for (const Resumable* last = ready_.back(); !ready_.empty();) {
            Resumable& work = ready_.pop();
            const bool is_last = &work == last;
            work.is_ready = false;
            work.resume();
            if (is_last) break;
        }
        return true;
    }

    /// Does a bounded amount of work. Returns false if there was none.
    bool step(bool all_transports = false) {
        const bool moved = rails_.poll(all_transports);
        return resume_ready() || moved;
    }

private:
    BlockPool pool_;
    Rails rails_;
    Queue<Resumable> ready_;
};

}  // namespace tutti::detail
