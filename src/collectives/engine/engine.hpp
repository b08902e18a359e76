#pragma once

#include <utility>

#include "base/helpers.hpp"
#include "base/queue.hpp"
#include "transport/messaging/block_pool.hpp"
#include "transport/messaging/rails.hpp"

namespace tutti::detail {

class Recorder;

/// Work that the engine resumes, a bounded piece at a time.
class Resumable {
public:
    virtual void resume() = 0;

    Resumable* next = nullptr;
    bool is_ready = false;

protected:
    ~Resumable() = default;
};

/// Work that waits for something that has to be polled, such as an event on a GPU.
class Poller : public Resumable {
public:
    virtual bool poll() noexcept = 0;

protected:
    ~Poller() = default;
};

/// What all of a rank's operations share. It knows no loop, thread or clock, and has one user at a time.
class Engine {
public:
    explicit Engine(const Rails::Transports& transports) : rails_(transports, pool_) {}

    Rails& rails() noexcept { return rails_; }
    BlockPool& pool() noexcept { return pool_; }

    /// Null unless the rank traces. It is set before the first operation, and outlives the engine.
    Recorder* recorder() const noexcept { return recorder_; }
    void trace_to(Recorder& recorder) noexcept { recorder_ = &recorder; }

    /// Null unless the rank has several threads. The same holds for them.
    Helpers* helpers() const noexcept { return helpers_; }
    void share_work_with(Helpers* helpers) noexcept { helpers_ = helpers; }

    void make_ready(Resumable& work) noexcept {
        if (!std::exchange(work.is_ready, true)) ready_.push(work);
    }

    void withdraw(Resumable& work) noexcept {
        if (std::exchange(work.is_ready, false)) ready_.remove(work);
    }

    /// `poller` becomes ready in the first step in which its `poll` returns true.
    void add_poller(Poller& poller) noexcept { pollers_.push(poller); }

    void remove_poller(Poller& poller) noexcept {
        pollers_.remove(poller);
        withdraw(poller);
    }

    bool has_pollers() const noexcept { return !pollers_.empty(); }

    /// For work that is cheaper the later it is done. It becomes ready with the next `wake_deferred`.
    void defer(Resumable& work) noexcept { deferred_.push(work); }

    void remove_deferred(Resumable& work) noexcept {
        if (!work.is_ready) deferred_.remove(work);
        withdraw(work);
    }

    bool has_deferred() const noexcept { return !deferred_.empty(); }

    /// Returns false if there was none.
    bool wake_deferred() noexcept {
        if (deferred_.empty()) return false;
        while (!deferred_.empty()) make_ready(deferred_.pop());
        return true;
    }

    /// These two count the operations that have been submitted and have not ended.
    void on_begun(std::size_t bytes) noexcept {
        ++operations_;
        if (bytes < medium_bytes) return;
        if (bytes >= urgent_bytes) {
            ++urgency_;
        } else {
            has_medium_start_ = true;
        }
    }

    void on_ended(std::size_t bytes) noexcept {
        --operations_;
        if (bytes >= urgent_bytes) --urgency_;
    }

    bool has_operations() const noexcept { return operations_ > 0; }

    /// Counts work that the progress thread should take over at once if its caller does not wait for it.
    void add_urgency(int change) noexcept { urgency_ += change; }
    bool is_urgent() const noexcept { return urgency_ > 0; }

    /// Whether an operation has begun since the last call that the progress thread should take over soon.
    bool take_medium_start() noexcept { return has_medium_start_ && std::exchange(has_medium_start_, false); }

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
        if (has_pollers()) [[unlikely]]
            run_pollers();
        return resume_ready() || moved;
    }

private:
    // From this size on, waking the progress thread costs little beside the operation.
    static constexpr std::size_t urgent_bytes = 4 << 20;
    // And from this size on, so does reading the clock to set its timer. Its tick finds smaller ones.
    static constexpr std::size_t medium_bytes = 32 << 10;

    [[gnu::noinline]] void run_pollers() noexcept {
        pollers_.for_each([&](Resumable& poller) {
            if (!static_cast<Poller&>(poller).poll()) return;
            pollers_.remove(poller);
            make_ready(poller);
        });
    }

    BlockPool pool_;
    Rails rails_;
    Queue<Resumable> ready_;
    Queue<Resumable> pollers_;
    Queue<Resumable> deferred_;
    Recorder* recorder_ = nullptr;
    Helpers* helpers_ = nullptr;
    std::size_t operations_ = 0;
    int urgency_ = 0;
    bool has_medium_start_ = false;
};

}  // namespace tutti::detail
