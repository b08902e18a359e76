#include "actors/runtime/workers.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/out_of_memory.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds longest_standstill{5};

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
            start_thread(*job);
        } else {
            if (!is_watched_) call_in_pool("tutti-worker", [this, kept = job->kept] { watch_queue(); });
            is_watched_ = true;
            queued_.push(*job);
        }
    } catch (const std::exception&) {
        work = std::move(job->work);
        job->failure = Failure::of_thrown(current_own_exception());
        job->finished = true;
    }
    return job.release();
}

void Workers::start_thread(Job& first) {
    call_in_pool("tutti-worker", [this, &first, kept = first.kept] { serve(&first); });
    ++threads_;
}

void Workers::serve(Job* job) noexcept {
    const LogScope scope(scheduler_.log_identity());
    while (job != nullptr) {
        try {
            job->work->run();
        } catch (...) {
            job->failure = Failure::of_thrown(std::current_exception());
        }
        job->work.reset();
        if (scheduler_.is_forked) return;
        const std::scoped_lock hold(scheduler_.engine_lock());
        scheduler_.finish(*std::exchange(job, take_queued()));
        if (job == nullptr) --threads_;
    }
}

Workers::Job* Workers::take_queued() noexcept {
    if (queued_.empty()) return nullptr;
    ++taken_;
    return &queued_.pop();
}

void Workers::watch_queue() noexcept {
    std::unique_lock hold(scheduler_.engine_lock());
    while (!queued_.empty()) {
        const std::uint64_t before = taken_;
        hold.unlock();
        std::this_thread::sleep_for(longest_standstill);
        hold.lock();
        Job* const job = taken_ == before ? take_queued() : nullptr;
        if (job == nullptr) continue;
        try {
            start_thread(*job);
        } catch (const std::exception&) {
            job->failure = Failure::of_thrown(current_own_exception());
            ++threads_;  // so that the rank does not leave meanwhile
            hold.unlock();
            job->work.reset();
            hold.lock();
            --threads_;
            scheduler_.finish(*job);
        }
    }
    is_watched_ = false;
}

}  // namespace tutti::detail
