#include "actors/runtime/callback_threads.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "base/log.hpp"
#include "base/queue.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail {

class CallbackThreads {
public:
    /// It is never destroyed, since its threads may run while the process exits. A forked child gets a new one.
    static CallbackThreads& instance() {
        static CallbackThreads* threads = [] {
            auto* const first = new CallbackThreads(nullptr);
            ::pthread_atfork(nullptr, nullptr, [] { threads = new CallbackThreads(threads); });
            return first;
        }();
        return *threads;
    }

    void expect_job() {
        const std::scoped_lock hold(mutex_);
        if (threads_ == 0) start_thread();
        ++jobs_;
    }

    void forget_job() noexcept {
        if (is_parents_) return;
        const std::scoped_lock hold(mutex_);
        if (--jobs_ == 0 && is_waiting_untimed_) changed_.notify_all();
    }

    void post(CallbackJob& job) noexcept {
        const std::scoped_lock hold(mutex_);
        queue_.push(job);
        summon();
    }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr std::chrono::milliseconds longest_turn{5};
    static constexpr std::chrono::milliseconds longest_idle{100};

    explicit CallbackThreads(CallbackThreads* parents) noexcept : parents_(parents) {
        if (parents_ != nullptr) parents_->is_parents_ = true;
    }

    void start_thread() {
        call_in_pool("tutti-callback", [this] { serve(); });
        ++threads_;
        ++free_threads_;
    }

    /// Sees to it that a free thread looks at the queue, now or at the end of the running job's turn.
    void summon() noexcept try {
        if (free_threads_ == 0) return start_thread();
        if (!turn_end_ || standing_by_ == 0) changed_.notify_one();
    } catch (const std::exception&) {
        if (!std::exchange(has_warned_, true))
            log_error("callbacks wait for a slow one, since no thread can be started; see `ulimit -u` and `ulimit -v`");
    }

    void serve() noexcept {
        std::unique_lock hold(mutex_);
        while (await_job(hold)) {
            if (turn_end_ && Clock::now() < *turn_end_) {
                ++standing_by_;
                changed_.wait_until(hold, Clock::time_point(*turn_end_));
                --standing_by_;
            } else {
                run_first(hold);
            }
        }
        --threads_;
        --free_threads_;
    }

    /// Returns false if this thread should end.
    bool await_job(std::unique_lock<std::mutex>& hold) {
        while (!changed_.wait_for(hold, longest_idle, [&] { return !queue_.empty(); })) {
            if (jobs_ == 0 || free_threads_ > 1) return false;
            is_waiting_untimed_ = true;
            changed_.wait(hold, [&] { return !queue_.empty() || jobs_ == 0; });
            is_waiting_untimed_ = false;
        }
        return true;
    }

    void run_first(std::unique_lock<std::mutex>& hold) {
        std::shared_ptr<CallbackJob> job = std::move(queue_.pop().queued_);
        const std::uint64_t turn = ++turns_;
        turn_end_ = Clock::now() + longest_turn;
        --free_threads_;
        if (!queue_.empty()) summon();
        hold.unlock();
        job->run();
        job.reset();
        hold.lock();
        ++free_threads_;
        if (turns_ == turn) turn_end_.reset();
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    Queue<CallbackJob> queue_;
    std::size_t jobs_ = 0;  // that exist, posted or not
    int threads_ = 0;
    int free_threads_ = 0;  // that run no job
    int standing_by_ = 0;   // free threads that wait for `turn_end_`
    bool is_waiting_untimed_ = false;
    bool has_warned_ = false;
    std::uint64_t turns_ = 0;
    std::optional<Clock::time_point> turn_end_;  // of the job that started last, while it runs

    CallbackThreads* parents_;  // in a forked child, whose inherited jobs still refer to them
    bool is_parents_ = false;   // so its mutex may be locked for ever
};

CallbackJob::CallbackJob() : threads_(CallbackThreads::instance()) { threads_.expect_job(); }

CallbackJob::~CallbackJob() { threads_.forget_job(); }

void CallbackJob::post() noexcept {
    queued_ = weak_from_this().lock();
    threads_.post(*this);
}

}  // namespace tutti::detail
