#include "actors/runtime/workers.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/out_of_memory.hpp"
#include "base/run_clock.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds longest_standstill{5};
constexpr std::chrono::milliseconds first_delay_if_computing{1000};

std::size_t workers_without_delay() noexcept {
    static const std::size_t count = std::max(std::thread::hardware_concurrency(), 64U);
    return count;
}

}  // namespace

Completion* Workers::submit(std::unique_ptr<Work>& work) {
    auto job = std::make_unique<Job>();
    job->scheduler = &scheduler_;
    job->kept = scheduler_.self().lock();
    job->work = std::move(work);
    try {
        if (threads_ < workers_without_delay()) {
            start_thread(job.get());
            return job.release();
        }
        if (!is_watched_) call_in_pool("tutti-worker", [this, kept = job->kept] { watch_queue(); });
        is_watched_ = true;
    } catch (const std::exception&) {
        if (threads_ == 0) {
            work = std::move(job->work);
            job->failure = Failure::of_thrown(current_own_exception());
            job->finished = true;
            return job.release();
        }
    }
    queued_.push(*job);
    return job.release();
}

void Workers::start_thread(Job* first) {
    call_in_pool("tutti-worker", [this, first, kept = scheduler_.self().lock()] { serve(first); });
    ++threads_;
}

/// Begins with `job`, or else with the queue.
void Workers::serve(Job* job) noexcept {
    const LogScope scope(scheduler_.log_identity());
    Thread own;
    ::pthread_getcpuclockid(::pthread_self(), &own.clock);
    std::unique_lock hold(scheduler_.engine_lock());
    running_.push_back(own);
    if (job == nullptr) job = take_queued();
    while (job != nullptr) {
        hold.unlock();
        try {
            job->work->run();
        } catch (...) {
            job->failure = Failure::of_thrown(std::current_exception());
        }
        job->work.reset();
        if (scheduler_.is_forked) return;
        hold.lock();
        scheduler_.finish(*std::exchange(job, take_queued()));
    }
    own.hook.unlink();
    --threads_;
}

Workers::Job* Workers::take_queued() noexcept {
    if (queued_.empty()) return nullptr;
    ++taken_;
    return &queued_.pop();
}

std::chrono::nanoseconds Workers::processor_time() const noexcept {
    std::chrono::nanoseconds sum{};
    for (const Thread& thread : running_) {
        timespec used{};
        ::clock_gettime(thread.clock, &used);
        sum += std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    }
    return sum;
}

/// More threads do not help functions that compute. But one that spins for a queued function looks the same, so those
/// get another thread too, after a delay that doubles.
void Workers::watch_queue() noexcept {
    std::unique_lock hold(scheduler_.engine_lock());
    auto moved = RunClock::now();
    auto delay_if_computing = first_delay_if_computing;
    while (!queued_.empty()) {
        const std::uint64_t taken = taken_;
        const std::chrono::nanoseconds used = processor_time();
        hold.unlock();
        std::this_thread::sleep_for(longest_standstill);
        hold.lock();
        const auto now = RunClock::now();
        if (taken_ != taken || queued_.empty()) moved = now;
        const bool are_computing = processor_time() - used > longest_standstill / 5;
        if (now - moved < (are_computing ? delay_if_computing : longest_standstill)) continue;
        if (are_computing) delay_if_computing *= 2;
        try {
            start_thread(nullptr);
        } catch (const std::exception&) {
            if (now - moved >= timeout_) fail_first_queued(hold);
        }
    }
    is_watched_ = false;
}

/// With the exception that is being handled.
void Workers::fail_first_queued(std::unique_lock<EngineLock>& hold) noexcept {
    Job& job = queued_.pop();
    job.failure = Failure::of_thrown(current_own_exception());
    ++threads_;  // so that the rank does not leave meanwhile
    hold.unlock();
    job.work.reset();
    hold.lock();
    --threads_;
    scheduler_.finish(job);
}

}  // namespace tutti::detail
